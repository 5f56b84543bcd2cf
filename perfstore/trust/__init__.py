"""Who a caller is, and what it may do. docs/security.md states the rules."""
