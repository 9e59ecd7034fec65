"""Meshes with tagged boundaries, from gmsh and XDMF files.

DOLFINx's own readers hang or crash on a bad file. Here one rank reads the file into plain arrays and checks
them, and only a sound mesh reaches DOLFINx.
"""

from uqplug.fenicsx.mesh_files.domain import Domain, read_mesh

__all__ = ["Domain", "read_mesh"]
