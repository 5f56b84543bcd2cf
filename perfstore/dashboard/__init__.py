"""The dashboard: pages made on the server, with charts that a script draws from their data."""

from perfstore.dashboard.routes import add_routes, refusal_page

__all__ = ["add_routes", "refusal_page"]
