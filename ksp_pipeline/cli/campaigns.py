"""`ksp campaigns`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksp_pipeline.cli import backfill, options
from ksp_pipeline.cli.output import count, say, say_json, say_table
from ksp_pipeline.cli.progress import interruptible
from ksp_pipeline.errors import UsageError

if TYPE_CHECKING:
    from ksp_pipeline.store.campaigns import Campaign

app = typer.Typer(help="List, cancel and resume campaigns.", no_args_is_help=True)
Id = Annotated[int, typer.Argument(metavar="ID", help="From `ksp campaigns list`.")]


@app.command("list")
def list_(
    limit: Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="How many.")] = 20,
    json: options.Json = False,
) -> None:
    """List the latest campaigns."""
    with options.settings_with().open_store() as store:
        campaigns = store.campaigns.latest(limit)
    if json:
        say_json([it._asdict() for it in campaigns])
    elif not campaigns:
        say("No campaign yet: `ksp backfill` starts one.")
    else:
        rows = [_row(it) for it in campaigns]
        say_table(list(rows[0]), [list(row.values()) for row in rows])


@app.command()
def show(campaign: Id, json: options.Json = False) -> None:
    """Show what a campaign asked for, how far it got and how it ended."""
    with options.settings_with().open_store() as store:
        found = store.campaigns.get(campaign)
    if json:
        say_json(found._asdict())
        return
    result = found.result or {}
    gaps = [f"{first}..{last}" for first, last in result.get("gaps", ())]
    rows = _row(found) | {"runs": found.runs} | found.request | result | {"gaps": gaps}
    for name, value in rows.items():
        if value and name not in ("ranges", "missing_signature_count"):
            values = value if isinstance(value, list) else [value]
            say(*(f"{'' if at else name:<18}  {_text(it)}" for at, it in enumerate(values)))


@app.command()
def cancel(campaign: Id) -> None:
    """Stop a campaign. What it has not fetched is parked, and does not download itself."""
    with options.settings_with().open_store() as store:
        store.campaigns.cancel(campaign)
    say(f"Campaign {campaign} is cancelled. `ksp campaigns resume {campaign}` takes it up again.")


@app.command()
def resume(campaign: Id, rpc: options.Rpc = None) -> None:
    """Fetch what a campaign still lacks."""
    with interruptible():
        from ksp_pipeline.backfill.campaign import stored_request

        settings = options.settings_with(rpc=rpc)
        with settings.open_store() as store:
            request = stored_request(store, campaign)
            endpoints = settings.http_endpoints(store.network)
            if rpc:
                request.endpoints = []
            elif unknown := set(request.endpoints) - {it.id for it in endpoints}:
                raise UsageError(
                    f"campaign {campaign} used the endpoint {min(unknown)}, which is not in the "
                    "settings. No URL is ever stored: give it again with --rpc"
                )
            backfill.run(settings, store, endpoints, request, campaign)


def _row(campaign: Campaign) -> dict[str, Any]:
    request, progress = campaign.request, campaign.progress
    work = [*request.get("ranges", ()), *(it["address"] for it in request.get("addresses", ()))]
    if campaign.signature_count:
        work.append(count(campaign.signature_count, "signature"))
    done = count(progress.get("transactions", 0), "transaction")
    if expected := progress.get("expected_slots"):
        done = f"{min(progress['slots'], expected):,}/{expected:,} slots, {done}"
    return {
        "id": campaign.id,
        "state": campaign.state,
        "started": f"{campaign.started_at:%Y-%m-%d %H:%M:%S %Z}",
        "scope": campaign.scopes or None,
        "work": work,
        "latest run": done,
    }


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return " ".join(f"{name}={it}" for name, it in value.items())
    return str(value)
