"""Listing and counting jobs; finding one by any of its ids, and telling where its time went.

`sentences` needs no store, so that a client can use it.
"""
