"""Scores, expectations, samples and completions."""
