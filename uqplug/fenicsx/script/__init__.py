"""An unmodified DOLFINx script as a model."""
