"""Meshes of the ready models. `python -m uqplug.meshes.make` makes them again."""

from pathlib import Path

AQUIFER = Path(__file__).with_name("aquifer.msh")
BRACKET = Path(__file__).with_name("bracket.msh")
L_SHAPE = Path(__file__).with_name("l_shape.msh")
