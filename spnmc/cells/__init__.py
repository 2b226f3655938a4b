"""Encoded rows: what the model sees of any table."""
