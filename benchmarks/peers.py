"""Runs a benchmark in an environment that has the peers, which do not install beside DOLFINx from conda."""

import os
import subprocess
import sys
import venv
from pathlib import Path

PEERS = ["openturns", "Tasmanian", "SALib>=1.6"]
PREFIX = Path(__file__).resolve().parent.parent / ".peers"


def use_peers():
    """Start this script again in `.peers/`, a layer of PyPI packages over the project's environment."""
    if Path(sys.prefix) == PREFIX:
        return
    python, stamp = PREFIX / "bin" / "python", PREFIX / "installed"
    environment = os.environ | {"VIRTUAL_ENV": str(PREFIX)}
    if not stamp.exists() or stamp.read_text() != " ".join(PEERS):
        print("Installing the peers, once:", *PEERS, file=sys.stderr)
        venv.create(PREFIX, system_site_packages=True, symlinks=True, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *PEERS], check=True, env=environment)
        stamp.write_text(" ".join(PEERS))
    os.execve(python, [python, *sys.orig_argv[1:]], environment)
