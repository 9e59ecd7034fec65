"""`uqplug check`."""

from typing import Annotated

from typer import Argument

from uqplug.cli.options import ScriptArguments, SkipAsserts


def command(
    script: Annotated[str, Argument(metavar="SCRIPT", help="A DOLFINx script, as it is.")],
    arguments: ScriptArguments = None,
    skip_asserts: SkipAsserts = False,
) -> None:
    """List what can be varied and read in a script.

    This runs it twice, unchanged and in a private copy of its folder, and says whether a study of it is safe.
    """
    from uqplug.cli.failure import is_first_task
    from uqplug.cli.models import existing_file
    from uqplug.fenicsx.script.checking import check

    if is_first_task():
        print(check(existing_file(script), arguments or (), skip_asserts))
