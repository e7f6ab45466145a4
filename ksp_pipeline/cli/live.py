"""`ksp live` and `ksp watch`, and the worker's part of `ksp status`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import EXIT_GAPS, count, note, say
from ksp_pipeline.cli.tx import write_payload
from ksp_pipeline.errors import KspError, WrongNetwork

if TYPE_CHECKING:
    from collections.abc import Callable

    from ksp_pipeline.store.snapshots import Snapshot, SourceSnapshot

_NOTE_EVERY = 10.0


def live(
    rpc: options.Rpc = None,
    sources: Annotated[
        list[str] | None,
        typer.Option(
            "--source",
            metavar="KIND=URL",
            help="http-blocks, ws-blocks, ws-logs, helius-transactions, grpc-blocks, "
            "grpc-transactions or grpc-status. Repeatable. gRPC's x-token is KSP_X_TOKEN. "
            "Without a source here or in ksp.toml, the endpoints are polled.",
        ),
    ] = None,
    no_votes: options.NoVotes = None,
    accounts: options.Accounts = None,
    proof: options.Proof = False,
    network: options.Network = None,
) -> None:
    """Follow the chain until SIGINT or SIGTERM, which drain the worker."""
    from ksp_pipeline.live.worker import run_worker
    from ksp_pipeline.raw.slots import describe

    settings = options.settings_with(rpc=rpc, sources=sources, network=network)
    scope = settings.scope(no_votes, accounts or ())
    _log_to_standard_error()
    with settings.open_store() as store:
        plan = settings.live_plan(store.network, scope, proof)
        last = run_worker(store, plan, report=_noter())
    if last.state == "Faulted":
        failure = WrongNetwork if last.error == "wrong_network" else KspError
        raise failure(f"the worker faulted ({last.error}): {last.activity}")
    say(f"Stopped: {_progress(last)}.")
    if last.gaps:
        say(f"Gaps: {describe(last.gaps)}. `ksp repair` tries them again.")
        raise typer.Exit(EXIT_GAPS)


def watch(
    signature: Annotated[str, typer.Argument(metavar="SIG", help="In base58.")],
    rpc: options.Rpc = None,
    ws: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            help="Where to subscribe. By default a WebSocket source, or else the first endpoint.",
        ),
    ] = None,
    timeout: Annotated[float, typer.Option(min=0, help="Seconds to wait.")] = 300,
    network: options.Network = None,
) -> None:
    """Wait until a transaction is finalized, store it and print its canonical bytes."""
    from ksp_pipeline.ingest.fetcher import Fetcher
    from ksp_pipeline.live.watch import wait_for_transaction
    from ksp_pipeline.raw.wire import parse_signature

    identity = parse_signature(signature)
    settings = options.settings_with(rpc=rpc, network=network)
    _log_to_standard_error()
    with settings.open_store() as store:
        endpoints = settings.hydration_endpoints(store.network)
        source = settings.websocket(ws, endpoints[0])
        with Fetcher(store, endpoints, options.new_run()) as fetcher:
            slot = wait_for_transaction(fetcher, source, identity, timeout)
        stored = store.reads.transaction(identity)
    assert stored
    note(f"Finalized in slot {slot}, and stored.")
    write_payload(stored.content.payload)


def worker_rows(snapshot: Snapshot | None) -> list[tuple[str, str]]:
    if not snapshot:
        return [("worker", "has never run")]
    if not snapshot.alive:
        state = f"Faulted ({snapshot.error})" if snapshot.error else snapshot.state
        when = f"{snapshot.time:%Y-%m-%d %H:%M:%S} UTC"
        return [("worker", f"{state}, last seen {when}: {snapshot.activity}")]
    return [
        ("worker", _standing(snapshot)),
        ("", _progress(snapshot)),
        *(("  source", _source(it)) for it in snapshot.sources),
    ]


def _standing(snapshot: Snapshot) -> str:
    return f"{snapshot.state}, {snapshot.health}: {snapshot.activity}"


def _progress(snapshot: Snapshot) -> str:
    counters, first, last = snapshot.counters, snapshot.first_slot, snapshot.complete_to
    parts = [count(counters.new_entities, "new transaction")]
    if first is not None and last is not None and first <= last:
        parts.insert(0, f"slots {first}..{last} complete")
    if snapshot.alive:
        parts.append(f"{snapshot.transactions_per_second:,.0f} tx/s")
        parts.append(f"lag {count(snapshot.lag_slots, 'slot')} ({snapshot.lag_seconds:.1f} s)")
    if counters.gaps_detected:
        parts.append(
            f"{counters.gaps_repaired:,} of {count(counters.gaps_detected, 'gap')} repaired"
        )
    return ", ".join(parts)


def _source(source: SourceSnapshot) -> str:
    counters = source.counters
    name = source.id if source.id.startswith(source.kind) else f"{source.id} ({source.kind})"
    health = f"{source.health} ({source.error})" if source.error else source.health
    slot = "no slot yet" if source.slot is None else f"slot {source.slot}"
    return (
        f"{name}: {source.state}, {health}, continuity {source.continuity}, {slot}, "
        f"{count(counters.full_material, 'transaction')}, {count(counters.reconnects, 'reconnect')}"
    )


def _noter() -> Callable[[Snapshot], None]:
    """A line when state or health changes, and otherwise now and then."""
    noted: Snapshot | None = None

    def report(snapshot: Snapshot) -> None:
        nonlocal noted
        if not snapshot.alive or (
            noted
            and (noted.state, noted.health) == (snapshot.state, snapshot.health)
            and (snapshot.time - noted.time).total_seconds() < _NOTE_EVERY
        ):
            return
        noted = snapshot
        progress = f"; {_progress(snapshot)}" if snapshot.first_slot is not None else ""
        note(f"{snapshot.time.astimezone():%H:%M:%S} {_standing(snapshot)}{progress}")

    return report


def _log_to_standard_error() -> None:
    import logging

    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(message)s", "%H:%M:%S"))
    logger = logging.getLogger("ksp_pipeline.live")
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
