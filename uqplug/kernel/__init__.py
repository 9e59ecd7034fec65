"""Kernel ANOVA of scattered data."""
