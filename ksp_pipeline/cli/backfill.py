"""`ksp backfill`."""

from __future__ import annotations

import sys
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import note
from ksp_pipeline.cli.progress import interruptible, shown_progress
from ksp_pipeline.errors import UsageError

if TYPE_CHECKING:
    from ksp_pipeline.backfill.request import Request
    from ksp_pipeline.settings import Settings
    from ksp_pipeline.store.facade import Store
    from ksp_pipeline.transport.endpoints import Endpoint


class Route(StrEnum):
    failover = "failover"
    spread = "spread"
    cross_check = "cross-check"


def _option(metavar: str, help_: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_)


def backfill(
    ranges: Annotated[
        list[str] | None, typer.Argument(metavar="RANGE", help=options.RANGE_HELP)
    ] = None,
    rpc: options.Rpc = None,
    refetch: Annotated[bool, typer.Option("--refetch", help="Ask again for stored slots.")] = False,
    no_votes: options.NoVotes = None,
    accounts: options.Accounts = None,
    proof: options.Proof = False,
    addresses: Annotated[
        list[str] | None, _option("KEY", "Fetch this address's history. Repeatable.", "--address")
    ] = None,
    before: Annotated[str | None, _option("SIG", "With --address: only what is older.")] = None,
    until: Annotated[str | None, _option("SIG", "With --address: only what is newer.")] = None,
    limit: Annotated[int | None, _option("N", "With --address: only the newest N.")] = None,
    min_slot: Annotated[int | None, _option("SLOT", "With --address: the first slot.")] = None,
    max_slot: Annotated[int | None, _option("SLOT", "With --address: the last slot.")] = None,
    signatures: Annotated[
        str | None, _option("FILE", "Fetch the signatures in a file; - is standard input.")
    ] = None,
    route: Annotated[Route | None, typer.Option(help="How the endpoints combine.")] = None,
    witnesses: Annotated[int | None, _option("N", "Take each block from N endpoints.")] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Estimate the cost, and store nothing.")
    ] = False,
    network: options.Network = None,
) -> None:
    """Fetch slots, an address's history or a list of signatures, and say what is missing."""
    with interruptible():
        from ksp_pipeline.backfill.request import Address, Request

        if not addresses and (before, until, limit, min_slot, max_slot) != (None,) * 5:
            raise UsageError("--before, --until, --limit, --min-slot and --max-slot need --address")
        if accounts and not ranges:
            raise UsageError("--account filters a RANGE. For an account's history, use --address")
        settings = options.settings_with(rpc=rpc, network=network)
        scope = settings.scope(no_votes, accounts or ())
        request = Request(
            ranges=ranges or [],
            addresses=[
                Address(
                    address=it,
                    before=before,
                    until=until,
                    limit=limit,
                    min_slot=min_slot,
                    max_slot=max_slot,
                )
                for it in dict.fromkeys(addresses or ())
            ],
            signatures=[] if signatures is None else _listed(signatures),
            no_votes=scope.no_votes,
            accounts=sorted(scope.accounts) if ranges else [],
            proof=proof,
            refetch=refetch,
            route=route.value if route else None,
            witnesses=witnesses,
        )
        request.check()
        if settings.rpc or settings.endpoints:
            # These do not depend on the network, so a mistake in them need not wait for Postgres.
            request.routed(settings.http_endpoints("", "backfill"))
        with settings.open_store() as store:
            endpoints = settings.http_endpoints(store.network, "backfill")
            if not dry_run:
                run(settings, store, endpoints, request)
            from ksp_pipeline.backfill.estimate import estimate
            from ksp_pipeline.cli.result import say_estimate

            cost = estimate(store, endpoints, request, processes=settings.processes)
            say_estimate(cost, store.disk.free_bytes())


def run(
    settings: Settings,
    store: Store,
    endpoints: list[Endpoint],
    request: Request,
    resumes: int | None = None,
) -> NoReturn:
    from ksp_pipeline.backfill.campaign import run_campaign
    from ksp_pipeline.cli.result import finish

    with shown_progress() as watch:
        result = run_campaign(
            *(store, endpoints, request, options.new_run()),
            processes=settings.processes,
            watch=watch,
            resumes=resumes,
        )
    finish(result)


def _listed(path: str) -> list[str]:
    from ksp_pipeline.backfill.signatures import read_signatures

    if path == "-":
        listed = read_signatures(sys.stdin.buffer, "standard input")
    else:
        try:
            with Path(path).open("rb") as file:
                listed = read_signatures(file, path)
        except OSError as error:
            raise UsageError(f"{path} cannot be read: {error.strerror}") from None
    if lines := listed.header_lines:
        note(f"Taken as a header, with no signature: line {', '.join(map(str, lines[:10]))}.")
    return listed.signatures
