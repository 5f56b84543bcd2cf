"""The store's HTTP server and its routes."""
