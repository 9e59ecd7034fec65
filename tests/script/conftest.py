import shutil
from pathlib import Path

import pytest


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The user's folder, as the working one, with the example scripts in it."""
    home = shutil.copytree(Path(__file__).parent / "scripts", tmp_path / "home")
    monkeypatch.chdir(home)
    return home


@pytest.fixture
def contents():
    """A function that gives all that a folder holds."""
    return lambda top: {path: path.is_file() and path.read_bytes() for path in top.rglob("*")}
