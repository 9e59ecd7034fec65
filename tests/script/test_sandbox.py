import os
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import h5py
import pytest

from uqplug.fenicsx.script import writers
from uqplug.fenicsx.script.patches import Patches
from uqplug.fenicsx.script.sandbox import Sandbox
from uqplug.fenicsx.script.source import Sources


def scribble(place):
    assert (place / "data/mesh.txt").read_text() == "mesh"
    assert sorted(os.listdir(place / "old")) == ["a.txt", "b.txt", "c.h5", "deep"]
    with (place / "data/mesh.txt").open("a") as file:
        file.write("!")
    assert (place / "data/mesh.txt").read_text() == "mesh!"
    (place / "old/a.txt").write_text("new")
    (place / "old/b.txt").rename(place / "moved.txt")
    h5py.File(place / "old/c.h5", "w").close()
    shutil.rmtree(place / "old/deep")
    subprocess.run(f"echo new > {place}/made/by-shell", shell=True, check=True)
    (place / "old/more/yet").mkdir(parents=True)


@pytest.mark.parametrize("where", ["work", "beside"], ids=["copies", "links"])
def test_no_write_reaches_the_user_or_the_next_run(tmp_path, contents, where):
    user, home = tmp_path / "user", tmp_path / "user/work"
    files = {"data/mesh.txt": "mesh", "old/a.txt": "a", "old/b.txt": "b", "old/c.h5": "c", "old/deep/d": "d"}
    for name, text in {
        **{f"{where}/{name}": text for name, text in files.items()},
        "work/s.py": "import h5py",
    }.items():
        (user / name).parent.mkdir(parents=True, exist_ok=True)
        (user / name).write_text(text)
    (user / where / "made").mkdir()
    before = contents(user)
    (tmp_path / "scratch").mkdir()
    sandbox = Sandbox(tmp_path / "scratch", [home])
    sandbox.build([home / "s.py"], None)
    with Patches() as patches:
        writers.install(Sources(home / "s.py"), patches)
        for _ in range(2):
            with chdir(sandbox.inside(home)), writers.guarded(sandbox):
                scribble(Path("..", where))
            assert sandbox.restore()
    assert sandbox.restore() == []
    assert contents(user) == before


def test_absolute_paths_into_the_users_folder_move_and_others_stay(tmp_path):
    sandbox = Sandbox(tmp_path, [Path("/home/me/work")])
    assert sandbox.relocate("/home/me/work/out/") == f"{sandbox.root}/home/me/work/out/"
    assert sandbox.relocate("/home/me/workshop") == "/home/me/workshop"
    assert sandbox.relocate("/Xdmf/Domain") == "/Xdmf/Domain"
