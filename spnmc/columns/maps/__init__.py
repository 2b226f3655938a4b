"""The steps from a number to its z: a ruler, a smooth warp, and a list of common values."""
