"""The state of a network, and of the rows that visit it."""
