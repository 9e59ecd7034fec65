import builtins

import pytest
from hypothesis import given
from hypothesis import strategies as st

from uqplug.errors import InputError
from uqplug.fenicsx.script.instrument import HOOKS, Program
from uqplug.fenicsx.script.names import Step, parse_name
from uqplug.fenicsx.script.source import MAIN, Sources


def sources_of(tmp_path, text, **neighbours):
    for name, code in {"script": text, **neighbours}.items():
        path = tmp_path / f"{name.replace('__', '/', 1)}.py"
        path.parent.mkdir(exist_ok=True)
        path.write_text(code)
    return Sources(tmp_path / "script.py")


@given(st.lists(st.integers() | st.text(max_size=5), max_size=3))
def test_a_name_reads_back_as_it_is_printed(keys):
    steps = (Step("attribute", "load"), *(Step("item", key) for key in keys))
    assert parse_name("args" + "".join(map(str, steps))) == ("args", steps, None)


def test_names_survive_the_shell_and_the_keyboard():
    assert parse_name("params[E]") == parse_name(' params["E"] ')
    assert parse_name("\N{MICRO SIGN}") == parse_name("\N{GREEK SMALL LETTER MU}")
    assert parse_name("E@12")[2] == 12


@pytest.mark.parametrize("text", ["", "2*E", "f(x)", "a[1:]", "E@x", "__import__('os').getcwd(x)", "a[[1]]"])
def test_what_is_no_name_is_refused(text):
    with pytest.raises(InputError, match="is not a name"):
        parse_name(text)


def test_a_bare_name_is_the_top_level_one_or_the_only_one(tmp_path):
    text = "from lib.steel import *\nE = 1\ndef f(E, k): u = 1\ndef g(): u = 2"
    sources = sources_of(tmp_path, text, lib__steel="from .base import rho\nnu = 0.3", lib__base="rho = 1")
    found = {name: sources.resolve(name) for name in ("E", "f.E", "k", "nu", "steel.nu", "rho")}
    assert {name: (target.module, target.scope) for name, target in found.items()} == {
        "E": (MAIN, ""),
        "f.E": (MAIN, "f"),
        "k": (MAIN, "f"),
        "nu": ("lib.steel", ""),
        "steel.nu": ("lib.steel", ""),
        "rho": ("lib.base", ""),
    }
    with pytest.raises(InputError, match=r"Write f\.u or g\.u"):
        sources.resolve("u")
    with pytest.raises(InputError, match="Did you mean 'rho'"):
        sources.resolve("Rho")


def test_comments_and_line_ends_do_not_change_the_digest_but_a_neighbour_does(tmp_path):
    first = sources_of(tmp_path, "import lib\nE = 1", lib="k = 1").digests()
    (tmp_path / "script.py").write_bytes(b"\xef\xbb\xbf# steel\r\nimport lib\r\n\r\nE=1  # Pa\r\n")
    assert Sources(tmp_path / "script.py").digests() == first
    assert sources_of(tmp_path, "import lib\nE = 1", lib="k = 2").digests() != first


def test_a_syntax_error_is_named_with_its_line(tmp_path):
    with pytest.raises(InputError, match=r"not valid Python.*line 2"):
        sources_of(tmp_path, "E = 1\nE = = 2")


def test_hooks_follow_every_kind_of_assignment_and_asserts_can_go(tmp_path, monkeypatch):
    class Doubling:
        def assigned(self, site, value):
            return 2 * value

        def passed(self, place):
            pass

    text = '''"""A docstring."""
from __future__ import annotations
import numpy
a, (b, rest) = 1, (2, 3)
c: float = a + b
try:
    d = e = 5
finally:
    pass
def f(g=7):
    return g
h = f()
assert h == 7
numpy.testing.assert_equal(h, 7)
'''
    sources = sources_of(tmp_path, text)
    program = Program(sources, [sources.resolve(name) for name in "bcdg"], str, skip_asserts=True)
    monkeypatch.setattr(builtins, HOOKS, Doubling(), raising=False)
    exec(program.code[MAIN], found := {})
    assert [found[name] for name in "abcdeh"] == [1, 4, 10, 10, 5, 14]
