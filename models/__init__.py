"""Ready models, written with the public API only."""
