"""Queries in the user's terms."""
