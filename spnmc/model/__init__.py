"""The state of a network as flat arrays, its priors and its invariants."""
