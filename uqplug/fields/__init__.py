"""Random fields on plain points and weights."""
