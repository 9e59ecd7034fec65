"""Random fields in DOLFINx Functions."""

from collections.abc import Callable
from typing import Any

import basix
import numpy as np
from numpy.typing import ArrayLike

from uqplug.arrays import Floats
from uqplug.errors import InputError
from uqplug.fenicsx.cells import Cells
from uqplug.fields import Modes, RandomField
from uqplug.model import Shared
from uqplug.solves.team import Team

_POINTS = 50_000  # spread over the domain however coarse its cells, so that the modes are the domain's own
_DEGREES: tuple[int, ...] = (2, 4, 6, 10, 15, 22, 30)
_LINE_DEGREES: tuple[int, ...] = (2, 10, 50, 250, 1000)
_SAME_DOMAIN = 1e-3  # of its size: as far as two meshes of one curved boundary may differ
_MANY_CELLS = 300_000  # from here on, the midpoints of small cells are enough


class FunctionField:
    """Fills a scalar `Function` with realisations of a random field."""

    def __init__(self, function: Any, field: RandomField) -> None:
        self.function, self.field = function, field
        self._points = _dof_points(function)
        self._bounds = self._home = _bounds(function)  # of this mesh, and of the one that the modes are of
        self._expansion: Modes | None = None
        self._realize: Callable[[ArrayLike], Floats] | None = None
        self._check_count(field.modes or 0)

    @property
    def modes(self) -> int:
        """The number of standard normal inputs. If it was chosen by share, this prepares the field."""
        return self.field.modes or len(self.expansion)

    @property
    def expansion(self) -> Modes:
        """The eigenpairs. Collective if the field is not yet prepared."""
        if self._expansion is None:
            self.prepare()
        assert self._expansion is not None
        return self._expansion

    def prepare(self, shared: Shared | None = None) -> dict[str, Floats]:
        """Compute the eigenpairs, or adopt those that another call returned. Collective."""
        if shared:
            self._expansion, self._realize = Modes.from_arrays(self.field.covariance, shared), None
            self._home = shared["bounds"]
        elif self._expansion is None:
            self._expansion, self._home = _expand(self.field, self.function.function_space.mesh), self._bounds
        self._check_count(len(self._expansion))
        return self._expansion.to_arrays() | {"bounds": self._home}

    def rebind(self, function: Any) -> None:
        """Fill another `Function` from now on. On an equal space this costs little. Collective."""
        points = _dof_points(function)
        team = Team(function.function_space.mesh.comm)
        if not all(team.allgather(np.array_equal(points, self._points))):
            self._points, self._bounds, self._realize = points, _bounds(function), None
        self.function = function

    def assign(self, xi: ArrayLike) -> None:
        """Set the function, ghosts included, to the realisation for the inputs `xi`. Collective."""
        if self._realize is None:
            self._realize = self._realizer()
        self.function.x.array[:] = self._realize(xi)

    def note(self) -> str:
        """A sentence on the share of the variance that is kept."""
        count, share = len(self.expansion), self.expansion.share
        kept = "over 99.9%" if share > 0.999 else f"{share:.1%}"
        return (
            f"{count} {'mode keeps' if count == 1 else 'modes keep'} {kept} of the variance of "
            f"{self.field.covariance!r}."
        )

    def _realizer(self) -> Callable[[ArrayLike], Floats]:
        mesh, modes = self.function.function_space.mesh, self.expansion
        turn = np.eye(len(modes))
        if np.abs(self._bounds - self._home).max() > _SAME_DOMAIN * np.ptp(self._home, axis=0).max():
            # An input has changed the domain, and modes fade away outside their own.
            modes = _expand(self.field, mesh, len(modes))
            turn = modes.turn_towards(self.expansion)
        with Team(mesh.comm).together():
            realize = self.field.at(modes, self._points)
        return lambda xi: realize(turn @ np.asarray(xi))

    def _check_count(self, count: int) -> None:
        dofs = self.function.function_space.dofmap.index_map.size_global
        if count > dofs:
            raise InputError(
                f"The random field needs {count} modes, but its function has {dofs} values, so the mesh "
                f"gives at most {dofs} modes. Ask for fewer, or refine the mesh."
            )


def _dof_points(function: Any) -> Floats:
    space = getattr(function, "function_space", None)
    if space is None or space.value_shape or space.component() or not space.element.interpolation_ident:
        raise InputError(
            "A random field needs a scalar Function of its own, on a Lagrange, DG or quadrature space. "
            'Make one, say on functionspace(mesh, ("DG", 0)), and use it in the forms.'
        )
    return np.array(space.tabulate_dof_coordinates()[:, : space.mesh.geometry.dim], dtype=float)


def _bounds(function: Any) -> Floats:
    """The lowest and highest corners of the mesh's box. Collective."""
    mesh = function.function_space.mesh
    x = mesh.geometry.x
    corners = np.array(mesh.comm.allgather([x.min(axis=0, initial=np.inf), x.max(axis=0, initial=-np.inf)]))
    return np.array([corners[:, 0].min(axis=0), corners[:, 1].max(axis=0)], dtype=float)


def _expand(field: RandomField, mesh: Any, count: int | None = None) -> Modes:
    """The first rank solves the eigenproblem, whose size does not grow with the mesh, for all."""
    team, arrays = Team(mesh.comm), None
    rules = mesh.comm.gather(quadrature(mesh))
    with team.together():
        if team.rank == 0:
            points, weights = map(np.concatenate, zip(*rules, strict=True))
            arrays = field.expand(points, weights, count).to_arrays()
    return Modes.from_arrays(field.covariance, team.broadcast(arrays))


def quadrature(mesh: Any) -> tuple[Floats, Floats]:
    """Points and weights on this rank's own cells. Larger cells get more points. Collective."""
    cells = Cells(mesh._cpp_object)
    degrees = _LINE_DEGREES if cells.dim == 1 else _DEGREES
    if mesh.comm.allreduce(cells.count) > _MANY_CELLS:
        degrees = (1, *degrees)
    rules = [basix.make_quadrature(mesh.basix_cell(), degree) for degree in degrees]
    volumes = cells.stretch(rules[0][0]) @ rules[0][1]
    wanted = _POINTS * volumes / mesh.comm.allreduce(volumes.sum())
    # The factor keeps round-off from choosing the rule where the count comes out even.
    choice = np.searchsorted([len(weights) for _, weights in rules[:-1]], wanted * (1 - 1e-6 * np.pi))
    points, weights = [], []
    for index, (reference, shares) in enumerate(rules):
        chosen = np.flatnonzero(choice == index)
        points.append(cells.locate(reference, chosen).reshape(-1, 3)[:, : mesh.geometry.dim])
        weights.append((cells.stretch(reference, chosen) * shares).ravel())
    return np.concatenate(points, dtype=float), np.concatenate(weights)
