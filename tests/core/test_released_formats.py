"""Files of each released format version open, and give what they gave when they were saved.

`python tests/core/test_released_formats.py` adds the files of a new version. Old ones are never rewritten.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats

import uqplug
from uqplug import records
from uqplug.spaces import FieldPart, OutputSpace

STORED = Path(__file__).parent / "stored"
VERSIONS = sorted(STORED.glob("version-*"))
INPUTS = {"a": stats.norm(), "b": stats.uniform()}
POINTS = np.array([[0.3, 0.9], [-1.2, 0.4], [2.0, 0.05]])
LINE = np.linspace(0, 1, 260)
FIXED_PLAN = uqplug.CVTHDMR(anchors=[[-0.5, 0.5], [0.5, 0.5]], order=1, nodes=3, validation=4)


class Rod(uqplug.Model):
    """An output for each kind of predictor and coding."""

    def __call__(self, x):
        return {
            "field": np.exp(x[0] * (1 + LINE) + x[1]),
            "wave": np.exp(2 * x[0]) * np.exp(1j * (x[1] + np.arange(3))),
            "ridge": np.tanh(x[0] + 4 * x[1] - 2),
        }

    def spaces(self):
        cells = np.arange(len(LINE) - 1)[:, None] + [0, 1]
        part = FieldPart("", np.outer(LINE, [1, 0, 0]), cells, cell_type=3)
        return {"field": OutputSpace(sparse.eye_array(len(LINE), format="csr") / len(LINE), (part,))}


def product(x):
    return x[0] * x[1]


def predictions(folder):
    adaptive, fixed, table = (uqplug.load(folder / f"{name}.h5") for name in ("adaptive", "fixed", "anova"))
    values = {
        name: np.abs(rows).reshape(len(POINTS), -1).sum(axis=1) for name, rows in adaptive(POINTS).items()
    }
    values |= {"fixed": fixed(POINTS), "anova": table.predict(POINTS), "indices": table.total_order}
    values["hats"] = uqplug.load(folder / "hats.h5")(POINTS)
    return {name: numbers.tolist() for name, numbers in values.items()}


def test_the_current_version_has_files():
    assert STORED / f"version-{records.VERSION}" in VERSIONS


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_saved_fits_predict_what_they_did(folder):
    expected, found = json.loads((folder / "predictions.json").read_text()), predictions(folder)
    for name in expected:
        assert_allclose(found[name], expected[name], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_journal_goes_on_without_solving_again(folder, tmp_path):
    shutil.copytree(folder / "study", tmp_path / "study")
    calls = []

    def counted(x):
        calls.append(x)
        return product(x)

    s = uqplug.fit(counted, INPUTS, method=FIXED_PLAN, store=tmp_path / "study")
    assert len(calls) <= 3 < s.n_solves  # a changed function is checked at three stored points
    assert_allclose(s(POINTS), uqplug.load(folder / "fixed.h5")(POINTS))


if __name__ == "__main__":
    new = STORED / f"version-{records.VERSION}"
    new.mkdir(parents=True)
    surrogate = uqplug.fit(Rod(), INPUTS, budget=130, rng=0)
    print(surrogate)
    surrogate.save(new / "adaptive.h5")
    print(hats := uqplug.fit(lambda x: abs(x[1] - 0.3), INPUTS, budget=60, anchors=1, rng=0))
    hats.save(new / "hats.h5")
    uqplug.fit(product, INPUTS, method=FIXED_PLAN, store=new / "study", rng=0).save(new / "fixed.h5")
    rows = surrogate.inputs.sample(60, rng=0)
    uqplug.anova(rows, product(rows.T), inputs=INPUTS).save(new / "anova.h5")
    (new / "predictions.json").write_text(json.dumps(predictions(new), indent=1))
