"""The adapter layer: all that knows DOLFINx."""
