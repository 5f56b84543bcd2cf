"""Who a caller is, and what it may do. docs/reference/security.md states the rules."""
