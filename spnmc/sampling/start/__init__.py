"""A chain's first state: its clusters and its region tree."""
