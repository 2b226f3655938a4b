"""The upward and the downward pass."""
