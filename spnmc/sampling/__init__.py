"""Chains: their start, their schedule, and running many of them."""
