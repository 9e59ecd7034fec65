"""A private view of the user's folders, in which a script may write what it likes.

The view mirrors the whole file system under one root, so that `../meshes/pipe.msh` is found. Files near
the script are copies. Everything else is a link, which gives way to a copy before it is written.
"""

import os
import shutil
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from filelock import FileLock

_COPIED_ENTRIES = 300  # each is looked at again after every run
_COPIED_BYTES = 50_000_000


class Sandbox:
    """One rank of a group calls `build` and `restore`. Any may call `claim`."""

    def __init__(self, folder: Path, homes: Iterable[Path]) -> None:
        """A view in the empty `folder`. `homes` are the working folder and the script's."""
        self.root = folder.resolve() / "view"
        self._homes = list(dict.fromkeys(homes))
        self._listings: dict[Path, set[tuple[str, bool]]] = {}  # of the view's real folders, when clean
        self._copies: dict[Path, tuple[int, int] | None] = {}

    def inside(self, path: Path) -> Path:
        """Where the view shows an absolute path."""
        return self.root / path.relative_to(path.anchor)

    def relocate(self, text: str) -> str:
        """An absolute path into the user's folders, moved into the view. Other text is left alone."""
        at_home = any(home != home.parent and Path(text).is_relative_to(home) for home in self._homes)
        return f"{self.root}{text}" if at_home else text

    def build(self, code: Iterable[Path], study: Path | None) -> None:
        """Make the view. The files of `code` are always copies, and the `study` folder never is."""
        files = [self.inside(path) for path in code]
        ends = [*map(self.inside, self._homes), *(path.parent for path in files)]
        folders = sorted({f for end in ends for f in (end, *end.parents) if f.is_relative_to(self.root)})
        for folder in folders:
            self._unfold(folder)
        for path in files:
            self._copy(path)
        folders += self._copy_nearby(study)
        self._listings = {folder: _listing(folder) for folder in folders}

    def _copy_nearby(self, study: Path | None) -> list[Path]:
        """Copy what lies nearest to the homes, within limits. Returns the folders that this made."""
        made, waiting = [], deque(map(self.inside, self._homes))
        entries, room = _COPIED_ENTRIES, _COPIED_BYTES
        while waiting:
            for path in sorted(waiting.popleft().iterdir())[:entries]:
                entries -= 1
                if path.name.startswith((".", "__pycache__")) or not os.access(path, os.R_OK):
                    continue
                if path.is_file() and path.stat().st_size <= room:
                    room -= path.stat().st_size
                    self._copy(path)
                elif path.is_symlink() and path.is_dir() and self._outside(path) != study:
                    if len(os.listdir(path)) <= _COPIED_ENTRIES:
                        self._unfold(path)
                        made.append(path)
                        waiting.append(path)
        return made

    def claim(self, name: str | os.PathLike[str], *, content: bool = True, tree: bool = False) -> None:
        """Make a path safe to write or remove: with its old `content` or empty, and as a whole `tree`."""
        path = Path(os.path.abspath(name))
        if not path.is_relative_to(self.root) or (not tree and path.resolve() == path):
            return
        with FileLock(self.root.with_name("lock")):
            for folder in reversed(path.parents):
                if self._is_our_link(folder):
                    self._unfold(folder)
            self._detach(path, content, tree)

    def _detach(self, path: Path, content: bool, tree: bool) -> None:
        if self._is_our_link(path) and path.is_dir():
            self._unfold(path)
        elif self._is_our_link(path) and path.is_file():
            path.unlink()
            path.touch()
            if content:
                shutil.copyfile(self._outside(path), path)
        if tree and path.is_dir() and not path.is_symlink():
            for child in list(path.iterdir()):
                self._detach(child, content, tree=not self._outside(child).is_symlink())

    def restore(self) -> list[Path]:
        """Undo all that a run wrote, so that the next cannot read it. Returns those paths, as the user's."""
        written = {path for path, stamp in self._copies.items() if _stamp(path) != stamp}
        for folder, clean in self._listings.items():
            written.update(folder / name for name, _ in _listing(folder) ^ clean)
        for path in sorted(written):
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink(missing_ok=True)
            if path in self._listings:
                path.mkdir()  # what it held is missing too, and comes next
            elif path in self._copies:
                self._copy(path)
            elif (path.name, True) in self._listings[path.parent]:
                path.symlink_to(self._outside(path))
        return sorted(map(self._outside, written))

    def _outside(self, path: Path) -> Path:
        return self.root.anchor / path.relative_to(self.root)

    def _is_our_link(self, path: Path) -> bool:
        return path.is_relative_to(self.root) and path.is_symlink() and path.readlink() == self._outside(path)

    def _unfold(self, folder: Path) -> None:
        """Turn the link to a folder into a folder of links."""
        real = self._outside(folder)
        folder.unlink(missing_ok=True)
        folder.mkdir()
        for name in os.listdir(real) if os.access(real, os.R_OK) else ():
            os.symlink(os.path.join(real, name), os.path.join(folder, name))

    def _copy(self, path: Path) -> None:
        path.unlink(missing_ok=True)
        shutil.copy2(self._outside(path), path)
        self._copies[path] = _stamp(path)


def _listing(folder: Path) -> set[tuple[str, bool]]:
    """Each name in a folder, and whether it is a link."""
    return {(entry.name, entry.is_symlink()) for entry in os.scandir(folder)} if folder.is_dir() else set()


def _stamp(path: Path) -> tuple[int, int] | None:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
