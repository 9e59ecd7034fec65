from pathlib import Path
from typing import Literal

import pytest

from uqplug.cli.settings import read_settings
from uqplug.errors import InputError


def setup(
    comm,
    cells: int = 8,
    mesh: Path | None = None,
    length: float | tuple[float, ...] | None = None,
    walls: dict[str, float] | None = None,
    scheme: Literal["Euler", "BDF2"] = "Euler",
    *,
    load=1,
    name="a",
    lumped=False,
    anything=None,
):
    pass


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("cells=1e2", 100),
        ("mesh=my meshes/a=b.msh", Path("my meshes/a=b.msh")),
        ("mesh=None", None),
        ("length=1/4", 0.25),
        ("length=0.3,0.1", (0.3, 0.1)),
        ("length = (0.3, 1)", (0.3, 1.0)),
        ("walls=left wall:1,2=-3", {"left wall": 1.0, "2": -3.0}),
        ("walls={'inlet': 1}", {"inlet": 1.0}),
        ("scheme=bdf2", "BDF2"),
        ("load=2.5", 2.5),
        ("name=007", "007"),
        ("lumped=Yes", True),
        ("lumped=false", False),
        ("anything=(1, pi/pi)", (1, 1.0)),
        ("anything=out/u.xdmf", "out/u.xdmf"),
    ],
)
def test_a_value_takes_the_type_of_the_annotation_or_the_default(text, value):
    (found,) = read_settings(setup, [text]).values()
    assert found == value and type(found) is type(value)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["cell=3"], "Did you mean 'cells'"),
        (["cells=3.5"], "cells must be a whole number"),
        (["cells"], "NAME=VALUE"),
        (["cells=3", "cells=4"], "set twice"),
        (["lumped=maybe"], "true or false"),
        (["scheme=RK4"], "Euler or BDF2"),
        (["walls=inlet"], "list of pairs"),
    ],
)
def test_a_bad_setting_says_what_is_wanted(texts, message):
    with pytest.raises(InputError, match=message):
        read_settings(setup, texts)


def test_an_option_without_a_default_must_be_set():
    with pytest.raises(InputError, match="Add --set mesh="):
        read_settings(lambda comm, mesh: None, [])
