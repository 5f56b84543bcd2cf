"""Where one job's time went: finding it by any of its ids, and its stages and progress.

`sentences` needs no store, so that a client can use it.
"""
