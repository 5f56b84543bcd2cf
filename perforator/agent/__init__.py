"""The live agent. It opens every connection itself, and is sent names and filters, no commands."""
