"""Pictures of a field's values on its mesh."""

from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from uqplug.arrays import Floats
from uqplug.errors import check_count
from uqplug.report.paraview import on_parts, parts_of
from uqplug.report.plots import BLUE, axes
from uqplug.report.views import View
from uqplug.spaces import FieldPart
from uqplug.surrogate import Surrogate


def plot_field(
    surrogate: Surrogate, values: ArrayLike, ax: Any = None, *, part: int = 0, cmap: str = "viridis"
) -> Any:
    """Draw values on a field output's mesh, with a colour bar. A vector or tensor is drawn by its norm.

    `part` chooses among those of a mixed function.
    """
    parts = parts_of(surrogate.output)
    check_count("part", part, 0, len(parts) - 1)
    drawn = magnitude(on_parts(surrogate.output, values)[part])
    return paint(axes(ax), parts[part], View.of(parts[part], drawn), drawn, cmap)


def magnitude(rows: Floats) -> Floats:
    return rows[:, 0] if rows.shape[1] == 1 else np.linalg.norm(rows, axis=1)


def paint(ax: Any, part: FieldPart, view: View, values: Floats, cmap: str) -> Any:
    from matplotlib.cm import ScalarMappable
    from matplotlib.collections import PolyCollection
    from matplotlib.colors import Normalize

    colours = ScalarMappable(Normalize(values.min(), values.max()), cmap)
    if view.faces is None:
        x, y = (view.points[part.cells].mean(axis=1) if part.on_cells else view.points).T
        if np.ptp(y) == 0:
            ax.plot(np.sort(x), values[np.argsort(x)], color=BLUE)
            ax.set_xlabel("x")
            return ax
        ax.scatter(x, y, s=6, c=colours.to_rgba(values), linewidths=0, rasterized=True)
    elif view.light is None and not part.on_cells:
        whole = view.faces[:, 2] != view.faces[:, 3]
        triangles = np.vstack([view.faces[:, :3], view.faces[whole][:, [0, 2, 3]]])
        ax.tripcolor(
            *view.points.T,
            triangles,
            values,
            shading="gouraud",
            cmap=cmap,
            norm=colours.norm,
            rasterized=True,
        )
    else:
        faces = colours.to_rgba(values[view.cells] if part.on_cells else values[view.faces].mean(axis=1))
        if view.light is not None:
            faces[:, :3] *= 0.6 + 0.4 * view.light[:, None]
        ax.add_collection(
            PolyCollection(
                cast(Any, view.points[view.faces]),
                facecolors=faces,
                linewidths=0,
                antialiaseds=False,
                rasterized=True,
            )
        )
    ax.margins(0)
    ax.autoscale_view()
    ax.set_aspect("equal")
    ax.set_axis_off()
    wide = np.ptp(view.points[:, 0]) > 1.8 * np.ptp(view.points[:, 1])
    bar = ax.figure.colorbar(colours, ax=ax, shrink=0.85, location="bottom" if wide else "right")
    bar.outline.set_visible(False)
    bar.formatter.set_powerlimits((-2, 4))
    return ax
