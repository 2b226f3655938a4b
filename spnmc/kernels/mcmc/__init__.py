"""The moves of a chain."""
