"""What all routes share: access, errors, limits, settings and streaming."""
