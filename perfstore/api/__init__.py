"""The routes for uploads and queries."""
