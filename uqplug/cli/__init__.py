"""The `uqplug` command."""

import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

import uqplug
from uqplug.cli import commands


def main() -> None:
    # --traceback may stand anywhere, but what follows -- belongs to the user's script.
    words = sys.argv[1:] or ["--help"]
    end = words.index("--") if "--" in words else len(words)
    own = [word for word in words[:end] if word != "--traceback"]
    try:
        status = _application()(own + words[end:], prog_name="uqplug", standalone_mode=False)
    except Exception as error:
        from uqplug.cli.failure import report

        status = report(error, with_traceback=len(own) < end)
    sys.exit(status)


def _application() -> typer.Typer:
    application = typer.Typer(
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 110},
    )
    application.callback()(_options)
    for module in pkgutil.iter_modules(commands.__path__):
        application.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)
    return application


def _print_version(asked: bool) -> None:
    if asked:
        print(f"uqplug {uqplug.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version and exit.", callback=_print_version, is_eager=True),
    ] = False,
    traceback: Annotated[bool, typer.Option("--traceback", help="Show the traceback of an error.")] = False,
) -> None:
    """Uncertainty quantification for FEniCSx models."""
