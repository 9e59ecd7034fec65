"""Saving and loading, and what importing costs."""

import errno
import json
import os
import sys

import h5py
import numpy as np
import pytest
from launch import run
from scipy import sparse, stats

import uqplug
from uqplug import CVTHDMR, StoreError
from uqplug.records import replacing
from uqplug.spaces import FieldPart, OutputSpace

GRID = np.linspace(0, 1, 300)
ODD_NAME = "a/b . \N{GREEK SMALL LETTER NU}"


class Rod(uqplug.Model):
    @property
    def inputs(self):
        return {ODD_NAME: stats.lognorm(0.3), "modes": [stats.Normal(), stats.beta(2, 3)]}

    def __call__(self, x):
        return {"u": np.exp(x[1] * GRID) / x[0], ODD_NAME: x[0] + 1j * abs(x[1] - x[2])}

    def spaces(self):
        cells = np.column_stack([np.arange(299), np.arange(1, 300)])
        return {
            "u": OutputSpace(
                sparse.eye_array(300).tocsr(), (FieldPart("", np.outer(GRID, [1, 0, 0]), cells, 3),)
            )
        }


@pytest.fixture(scope="module")
def surrogate():
    return uqplug.fit(Rod(), method=CVTHDMR(2, nodes=4, samples=200), rng=0)


@pytest.fixture
def saved(surrogate, tmp_path):
    surrogate.save(tmp_path / "s.h5")
    return tmp_path / "s.h5"


def assert_same(loaded, original):
    points = original.inputs.sample(9, 0)
    np.testing.assert_equal(loaded(points), original(points))
    assert (repr(loaded), loaded.error, loaded.history) == (repr(original), original.error, original.history)
    assert (loaded.inputs.names, loaded.inputs.groups) == (original.inputs.names, original.inputs.groups)
    assert np.array_equal(loaded.inputs.sample(9, 0), points)


def test_a_loaded_surrogate_is_the_saved_one(surrogate, saved):
    loaded = uqplug.load(saved)
    assert_same(loaded, surrogate)
    np.testing.assert_equal([loaded.anchors, loaded.energies], [surrogate.anchors, surrogate.energies])
    space, original = loaded["u"].output.space, surrogate["u"].output.space
    assert (space.mass != original.mass).nnz == 0
    assert np.array_equal(space.parts[0].cells, original.parts[0].cells)


def test_the_default_fit_and_a_single_output_are_saved_too(tmp_path):
    s = uqplug.fit(Rod(), budget=120, rng=0)
    for each in (s, s["u"], s[ODD_NAME]):
        each.save(tmp_path / "new folder" / "s.h5")
        assert_same(uqplug.load(tmp_path / "new folder" / "s.h5"), each)


def test_loads_and_predicts_where_dolfinx_and_mpi_cannot_be_imported(surrogate, saved):
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["dolfinx", "ufl", "basix", "petsc4py", "mpi4py"]))
import uqplug
print(uqplug.load({str(saved)!r})["u"]([1.0, 0.5, 0.5])[-1])
"""
    assert float(run(sys.executable, "-c", script).stdout) == surrogate["u"]([1.0, 0.5, 0.5])[-1]


@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.999])
def test_a_truncated_file_is_refused(saved, share):
    os.truncate(saved, int(share * saved.stat().st_size))
    with pytest.raises(StoreError, match=r"s\.h5 is truncated"):
        uqplug.load(saved)


def test_a_changed_byte_is_noticed_or_harmless(surrogate, saved):
    whole, refused = saved.read_bytes(), 0
    for place in np.random.default_rng(0).integers(len(whole), size=30):
        saved.write_bytes(whole[:place] + bytes([whole[place] ^ 0x41]) + whole[place + 1 :])
        try:
            assert_same(uqplug.load(saved), surrogate)
        except StoreError:
            refused += 1
    assert refused > 15


def test_a_newer_format_is_refused(saved):
    with h5py.File(saved, "r+") as file:
        file.attrs["version"] += 1
    with pytest.raises(StoreError, match=r"newer.*Upgrade"):
        uqplug.load(saved)


@pytest.mark.parametrize(
    "addition", [{"record": "novelty"}, {"fields": {"novelty": 1}}], ids=["record", "field"]
)
def test_what_a_newer_uqplug_added_is_refused(saved, addition):
    with h5py.File(saved, "r+") as file:
        manifest = json.loads(file["manifest"][()].tobytes())
        del file["manifest"]
        file["manifest"] = np.frombuffer(json.dumps(manifest | addition).encode(), np.uint8)
    with pytest.raises(StoreError, match=r"novelty.*Upgrade"):
        uqplug.load(saved)


def test_other_files_are_refused(tmp_path):
    h5py.File(tmp_path / "mesh.h5", "w").close()
    (tmp_path / "table.csv").write_text("a,b\n1,2\n")
    for name, message in [
        ("mesh.h5", "not one that uqplug"),
        ("table.csv", "not a uqplug"),
        ("none", "no file"),
    ]:
        with pytest.raises(StoreError, match=message):
            uqplug.load(tmp_path / name)


def test_a_full_disk_leaves_the_old_file_and_nothing_else(saved):
    before = saved.read_bytes()
    script = f"""
import resource, uqplug
s = uqplug.load({str(saved)!r})
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
s.save({str(saved)!r})
"""
    result = run(sys.executable, "-c", script, check=False)
    assert result.returncode == 1
    assert f"Could not write {saved}: {os.strerror(errno.EFBIG)}" in result.stderr
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_an_interrupted_write_leaves_the_old_file_and_nothing_else(saved):
    before = saved.read_bytes()
    with pytest.raises(KeyboardInterrupt), replacing(saved) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_a_folder_is_no_place_for_the_file(surrogate, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for path in (tmp_path, "."):
        with pytest.raises(StoreError, match="Could not write"):
            surrogate.save(path)


def test_importing_stays_light():
    script = """
import sys, uqplug
def loaded(*names): print([name for name in names if name in sys.modules])
loaded("numpy", "scipy")
uqplug.fit, uqplug.load, uqplug.CVTHDMR
loaded("dolfinx", "ufl", "petsc4py", "mpi4py", "matplotlib", "pandas", "h5py", "sklearn")
"""
    assert run(sys.executable, "-c", script).stdout.split() == ["[]", "[]"]
