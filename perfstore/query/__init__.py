"""Reading a store: records, summaries and roll-ups, and what is worked out from them."""
