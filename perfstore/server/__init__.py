"""The store's process: its ports, TLS, and the application that joins all the routes."""
