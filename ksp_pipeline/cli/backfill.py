"""`ksp backfill`."""

from typing import Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import EXIT_GAPS, note, say


def backfill(
    slots: options.Range,
    rpc: options.Rpc = None,
    refetch: Annotated[bool, typer.Option("--refetch", help="Ask again for stored slots.")] = False,
    no_votes: options.NoVotes = None,
    accounts: options.Accounts = None,
    network: options.Network = None,
) -> None:
    """Fetch a range of slots, and prove that nothing in it is missing."""
    import uuid

    from ksp_pipeline.cli.progress import shown_progress
    from ksp_pipeline.cli.verdict import verdict_lines
    from ksp_pipeline.ingest.fetcher import Fetcher
    from ksp_pipeline.ingest.proof import Proof
    from ksp_pipeline.raw.slots import parse_range

    settings = options.settings_with(rpc=rpc, network=network)
    scope = settings.scope(no_votes, accounts or ())
    with settings.open_store() as store, shown_progress() as watch:
        endpoints = settings.http_endpoints(store.network, "backfill")
        with Fetcher(
            store, endpoints, uuid.uuid4().hex, processes=settings.processes, watch=watch
        ) as fetcher:
            for problem in fetcher.unusable:
                note(f"Not using {problem}")
            proof = Proof(
                fetcher, parse_range(slots, store.network, fetcher.pool.tip), scope, "backfill"
            )
            proof.acquire(refetch=refetch)
        verdict = store.coverage.verdict(scope, proof.slots)
    say(*verdict_lines(verdict, proof.causes))
    raise typer.Exit(EXIT_GAPS if verdict.gaps else 0)
