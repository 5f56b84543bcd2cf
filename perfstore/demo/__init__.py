"""What `perfstore demo` runs."""
