"""A run at rest: its settings, its schedule and its chains' records."""
