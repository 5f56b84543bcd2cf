"""The central store. Only `perfstore.client` and the command are public."""
