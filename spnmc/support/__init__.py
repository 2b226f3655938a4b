"""Small helpers that know no table and no model."""
