from tests.support.serving import store

__all__ = ["store"]
