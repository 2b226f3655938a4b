"""The one threshold of all that is made for sharing."""

FEWEST_ROWS = 5  # behind any statistic
