"""Timing records for NorduGrid ARC compute elements."""
