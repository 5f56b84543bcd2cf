"""Live data: metrics that nodes sample only on demand, and a watch over arriving records."""

from perfstore.live.routes import add_routes

__all__ = ["add_routes"]
