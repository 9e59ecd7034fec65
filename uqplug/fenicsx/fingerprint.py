"""Digests of a mesh, of forms and of fixed data that no partition changes."""

import hashlib
from collections.abc import Iterable
from typing import Any

import numpy as np
import ufl
from dolfinx import fem
from numpy.typing import NDArray

from uqplug.fenicsx.cells import Cells, cell_dofs
from uqplug.fenicsx.reach import CONSTANTS, FUNCTIONS, MESHES, Reach, array_of

_DIGITS = 6  # data that was interpolated or solved for differs in its last digits between partitions


def digest(pieces: Iterable[Any]) -> str:
    """A short digest of things that print alike, in any order."""
    return hashlib.sha256(repr(sorted(map(repr, pieces))).encode()).hexdigest()[:16]


def mesh_digest(mesh: Any) -> str:
    """The digest of a mesh, in Python or C++. Collective."""
    mesh = getattr(mesh, "_cpp_object", mesh)
    cells = Cells(mesh)
    return digest([cells.kind, _total(mesh, _cell_keys(cells))])


def problem_digests(reach: Reach, varying: set[int]) -> dict[str, str]:
    """The digests of all that a solve reads, but for the C++ objects whose ids are `varying`. Collective."""
    forms, conditions = reach.all((fem.Form, ufl.Form)), reach.all(fem.DirichletBC)
    data = [thing for thing in Reach(*forms).all(FUNCTIONS + CONSTANTS) if id(thing) not in varying]
    return {
        "mesh": digest(map(mesh_digest, reach.all(MESHES))),
        "forms": digest(map(_form, forms)),
        "fixed coefficients": digest(map(_values, data)),
        "boundary conditions": digest(_condition(each, id(each.g) in varying) for each in conditions),
    }


def _cell_keys(cells: Cells) -> NDArray[Any]:
    """A random-looking number for each cell, from its nodes' positions in single precision."""
    bits = (cells.x + 0.0).astype(np.float32).view(np.uint32).astype(np.uint64)  # the sum turns -0 into 0
    nodes = _scramble(_scramble(_scramble(bits[:, 0]) + bits[:, 1]) + bits[:, 2])
    return _scramble(nodes[cells.nodes].sum(axis=1))


def _scramble(keys: NDArray[Any]) -> NDArray[Any]:
    keys = (keys ^ (keys >> 31)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
    return keys ^ (keys >> 29)


def _total(mesh: Any, keys: NDArray[Any]) -> int:
    return mesh.comm.allreduce(int(keys.sum())) % 2**64


def _form(form: Any) -> Any:
    """Its UFL signature, and which cells each of its integrals touches."""
    if isinstance(form, ufl.Form):
        return form.signature()
    if form.ufcx_form is None:  # a zero form
        return None
    keys, regions = _cell_keys(Cells(form.mesh)), []
    for kind in (fem.IntegralType.cell, fem.IntegralType.exterior_facet):
        offsets = form.ufcx_form.form_integral_offsets
        count = offsets[int(kind.value) + 1] - offsets[int(kind.value)]
        for index in range(count):
            entities = form._cpp_object.domains(kind, index)
            regions.append(_total(form.mesh, keys[entities if entities.ndim == 1 else entities[:, 0]]))
    return form.module.ffi.string(form.ufcx_form.signature), regions


def _values(thing: Any) -> Any:
    if isinstance(thing, CONSTANTS):
        return _rounded(thing.value.ravel())
    return _moments(thing.function_space, thing.x.array)


def _condition(condition: Any, varies: bool) -> Any:
    space = condition.function_space
    index_map = space.dofmap.index_map
    size = (index_map.size_local + index_map.num_ghosts) * space.dofmap.index_map_bs
    marks, values = np.zeros(size), np.zeros(size, dtype=array_of(condition.g).dtype)
    marks[condition.dof_indices()[0]] = 1
    if not varies:
        condition.set(values)
    return _moments(space, marks), _moments(space, values)


def _moments(space: Any, array: NDArray[Any]) -> Any:
    """Randomly weighted sums over the cells of a function's dofs."""
    cells = Cells(space.mesh)
    values = array[cell_dofs(space.dofmap, cells.count)]
    weights = 1 + _cell_keys(cells) / 2.0**64
    if space.element.needs_dof_transformations:  # these dofs turn with the partition; only zeros stay zeros
        return bool(space.mesh.comm.allreduce(values.any()))
    ramp = 1 + np.arange(values.shape[1]) % space.dofmap.bs  # tells components apart
    size = space.mesh.comm.allreduce(weights @ abs(values) @ ramp)
    return _rounded([size, 2 * size + space.mesh.comm.allreduce(weights @ values @ ramp)])


def _rounded(values: Any) -> list[str]:
    return [f"{value:.{_DIGITS}g}" for value in values]
