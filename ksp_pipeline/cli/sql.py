"""`ksp sql`."""

import os
from typing import Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import say

PASSES_OPTIONS_ON = {"ignore_unknown_options": True, "help_option_names": ["--help"]}


def sql(
    arguments: Annotated[
        list[str] | None, typer.Argument(metavar="[PSQL OPTION]...", help='Such as -c "select 1".')
    ] = None,
    dsn: Annotated[
        bool, typer.Option("--dsn", help="Print the connection string, less its password.")
    ] = False,
) -> None:
    """Open psql on the archive. Its views are in the schema ksp."""
    from ksp_pipeline.store.psql import find_psql, login

    settings = options.settings_with()
    connection_string, environment = login(settings.store_url())
    if dsn:
        # The Store stays unopened, so that a new cluster is empty enough for pg_restore.
        say(connection_string)
        return
    settings.open_store().close()
    psql = find_psql()
    os.execve(psql, [psql, "-d", connection_string, *(arguments or ())], os.environ | environment)
