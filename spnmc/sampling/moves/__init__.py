"""The moves other than row reassignment. Each leaves the posterior unchanged, and can run alone."""
