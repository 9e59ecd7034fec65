"""The `uqplug` command."""

import pkgutil
import sys
from importlib import import_module

import typer

from uqplug.cli import commands
from uqplug.errors import UQPlugError


def main() -> None:
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback(help="Uncertainty quantification for FEniCSx models.")(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command(module.name)(import_module(f"{commands.__name__}.{module.name}").command)
    try:
        app()
    except UQPlugError as error:
        sys.exit(f"Error: {error}")
