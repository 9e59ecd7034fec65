"""Statistics and sensitivity indices of a surrogate."""
