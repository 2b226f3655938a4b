"""A network of counts: its memory, and its packed form, the draw."""
