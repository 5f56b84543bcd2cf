"""Real peers, set up from nothing inside a sandbox."""
