"""A self-contained HTML page: escaped text, tables, and figures as embedded images."""

import base64
import io
import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import uqplug
from uqplug.records import replacing
from uqplug.report.plots import BLUE, GREY, RED

_STYLE = {
    "font.size": 9,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans"],
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.formatter.limits": (-3, 5),
    "xtick.color": GREY,
    "ytick.color": GREY,
    "svg.fonttype": "none",  # the browser has the glyphs of any script
    "svg.hashsalt": "uqplug",  # the same study gives the same bytes
}
_COLOURS = [BLUE, RED, "#2e8b62", "#d9a021", "#7d55a6", GREY]
_SIZE = (3.7, 2.75)  # inches


@dataclass(frozen=True)
class Picture:
    caption: str
    source: str  # a data URL


def picture(caption: str, draw: Callable[..., Any]) -> Picture:
    """What `draw(ax=...)` draws, whatever the user's matplotlib settings."""
    from matplotlib import style
    from matplotlib.figure import Figure

    image = io.BytesIO()
    with (
        style.context(["default", _STYLE]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(_SIZE, layout="constrained")
        ax = figure.subplots()
        ax.set_prop_cycle(color=_COLOURS)
        draw(ax=ax)
        figure.savefig(
            image, format="svg", dpi=130, metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
    return Picture(caption, "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode())


def write_page(template: str, path: str | os.PathLike[str], **content: Any) -> None:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("uqplug.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    html = environment.get_template(template).render(version=uqplug.__version__, **content)
    with replacing(path) as draft:
        draft.write_text(html, encoding="utf-8", errors="backslashreplace")
