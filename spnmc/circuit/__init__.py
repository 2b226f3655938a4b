"""Frozen SPNs, their queries and their exports. Nothing here knows of MCMC."""
