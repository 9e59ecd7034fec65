"""A form cache that many ranks can fill at once, and that a kill cannot spoil.

FFCx claims a form by creating its C file, and others wait ten seconds for the result. So ranks time out on a
slow compilation, and every later run does after a killed one.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ffcx.codegeneration import jit


@contextmanager
def safe_form_cache() -> Iterator[None]:
    """Inside the block, a missing form is compiled in private and then moved into the cache, whole."""
    look_up, build = jit.get_cached_module, jit._compile_objects

    def look_up_finished(module: str, names: Any, cache: Path, timeout: int) -> Any:
        return look_up(module, names, cache, timeout) if _is_finished(module, cache) else (None, None)

    def build_in_private(
        header: str, forms: Any, names: Any, module: str, options: Any, cache: Path, *more: Any, **flags: Any
    ) -> Any:
        cache.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=cache) as private:
            code = build(header, forms, names, module, options, Path(private), *more, **flags)
            if not _is_finished(module, cache):
                for file in sorted(
                    Path(private).glob(f"{module}.*"), key=lambda file: file.suffix == ".cached"
                ):
                    os.replace(file, cache / file.name)  # the mark of a finished form goes last
        return code

    jit.get_cached_module, jit._compile_objects = look_up_finished, build_in_private
    try:
        yield
    finally:
        jit.get_cached_module, jit._compile_objects = look_up, build


def _is_finished(module: str, cache: Path) -> bool:
    return (cache / f"{module}.c.cached").exists() and (cache / f"{module}.c").exists()
