"""Options that several commands share."""

from typing import Annotated

from typer import Argument, Option

ScriptArguments = Annotated[
    list[str] | None,
    Argument(metavar="[-- ARGUMENTS]", help="A script's own command line.", show_default=False),
]
SkipAsserts = Annotated[bool, Option("--skip-asserts", help="Leave out a script's assert statements.")]
