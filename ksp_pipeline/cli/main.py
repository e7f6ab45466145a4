"""The commands, and how their errors end. Each imports what it needs only when it runs."""

import errno
import os
import sys
from typing import Annotated

import typer

from ksp_pipeline.cli import (
    backfill,
    campaigns,
    conflicts,
    doctor,
    export,
    heal,
    index,
    init,
    live,
    options,
    repair,
    retention,
    serve,
    sql,
    status,
    tx,
    up,
    verify,
)
from ksp_pipeline.cli.output import note, say
from ksp_pipeline.errors import KspError, UsageError, WrongNetwork

_REMEDIES: dict[int | None, str] = {
    **dict.fromkeys((errno.ENOSPC, errno.EDQUOT), ". Free some space, and run it again."),
    **dict.fromkeys(
        (errno.EROFS, errno.EACCES),
        ". Mend its permissions, or use another path: KSP's own files go in KSP_HOME.",
    ),
}

app = typer.Typer(
    cls=options.Commands,
    help="A raw archive of Solana transactions in Postgres.\n\n"
    "Exit status: 0 done and complete, 1 failed, 2 bad usage or settings, 3 done with gaps left.",
    no_args_is_help=True,
    add_completion=False,
    # Its tracebacks would show local variables, and URLs among them.
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
app.command()(up.up)
app.command()(up.down)
app.command()(backfill.backfill)
app.command()(live.live)
app.command()(live.watch)
app.command()(status.status)
app.command()(repair.repair)
app.command()(verify.verify)
app.command()(heal.heal)
app.command()(retention.prune)
app.command()(retention.restore)
app.command()(init.init)
app.command()(doctor.doctor)
app.add_typer(campaigns.app, name="campaigns")
app.command()(tx.tx)
app.command(context_settings=sql.PASSES_OPTIONS_ON)(sql.sql)
app.add_typer(conflicts.app, name="conflicts")
app.command()(serve.serve)
app.command()(export.export)
app.add_typer(index.app, name="index")
app.command()(up.celery_worker)


def _say_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"ksp {version('ksp-pipeline')}")
        raise typer.Exit


@app.callback()
def _ksp(
    _: Annotated[
        bool, typer.Option("--version", callback=_say_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    try:
        app()
    except KspError as error:
        note(f"ksp: {error}")
        sys.exit(2 if isinstance(error, UsageError | WrongNetwork) else 1)
    except BrokenPipeError:
        # Python flushes standard output once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        note(f"ksp: {place}{error.strerror or error}{_REMEDIES.get(error.errno, '')}")
        sys.exit(1)
