"""What each of the user's columns means, and its map to and from cells."""
