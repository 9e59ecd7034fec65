"""Meshes of the ready models."""
