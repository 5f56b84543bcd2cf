"""What all routes share: access, errors, limits and settings."""
