"""`ksp conflicts`: look at cases, and decide them."""

import typer

from ksp_pipeline.cli.conflicts import actions, bulk, listing, show
from ksp_pipeline.cli.options import Commands

app = typer.Typer(
    cls=Commands, help="Look at differing copies, and decide between them.", no_args_is_help=True
)
app.command("list")(listing.list_cases)
app.command()(show.show)
app.command()(actions.promote)
app.command()(actions.keep)
app.command()(actions.merge)
app.command()(actions.reopen)
app.command()(actions.restore)
app.command("except")(actions.except_break)
app.command()(listing.history)
app.command()(bulk.bulk)
app.command()(bulk.stand)
app.command()(bulk.standing)
app.command()(bulk.revoke)
