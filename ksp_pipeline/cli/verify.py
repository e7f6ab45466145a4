"""`ksp verify`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import EXIT_GAPS, count, note, say, say_json, size
from ksp_pipeline.cli.progress import interruptible, shown_progress
from ksp_pipeline.errors import CorruptSegment

if TYPE_CHECKING:
    from ksp_pipeline.archive.verify import Verified
    from ksp_pipeline.archive.verify_against import Witnessed
    from ksp_pipeline.store.coverage import Verdict

_MOST_SHOWN = 10


def verify(
    slots: options.Range,
    against: Annotated[
        list[str] | None,
        typer.Option(
            metavar="URL",
            help="Compare each block's header and signatures with this endpoint's. "
            "A URL, or an id in ksp.toml. Repeatable.",
        ),
    ] = None,
    signatures: Annotated[
        bool, typer.Option("--signatures", help="Verify every Ed25519 signature too.")
    ] = False,
    no_votes: options.NoVotes = None,
    accounts: options.Accounts = None,
    json: options.Json = False,
    network: options.Network = None,
) -> None:
    """Rehash and recheck a range, and print its digest.

    It exits with 1 if it finds damage or a signature that does not verify.
    """
    with interruptible():
        from ksp_pipeline.archive.verify import asked_scope
        from ksp_pipeline.archive.verify import verify as verify_range
        from ksp_pipeline.archive.verify_against import witness
        from ksp_pipeline.cli.verdict import verdict_lines
        from ksp_pipeline.raw.slots import subtract

        # Or the worker processes would import from the current folder, which may be anyone's.
        os.environ["PYTHONSAFEPATH"] = "1"
        settings = options.settings_with(rpc=against, network=network)
        scope = settings.scope(no_votes, accounts or ())
        with settings.open_store() as store:
            wanted = options.stored_range(store, slots)
            if no_votes is None and not scope.filtered:
                scope = asked_scope(store, wanted)
            endpoints = settings.http_endpoints(store.network) if against else []
            with shown_progress() as watch:
                work: dict[str, Any] = {"processes": settings.processes, "watch": watch}
                run = options.new_run()
                witnesses = [witness(store, it, wanted, run, **work) for it in endpoints]
                verified = verify_range(store, wanted, scope, signatures=signatures, **work)
            try:
                verdict = store.coverage.verdict(scope, wanted)
            except CorruptSegment:
                if not verified.findings:
                    raise
                # The damaged page is one that counting needs.
                note(*_verified_lines(verified, signatures))
                raise typer.Exit(1) from None
            unasked = subtract(verdict.gaps, store.coverage.spans(scope, "asked", wanted))
    unanswered = any(it.unanswered for it in witnesses)
    failed = bool(verified.findings or verified.unsigned)
    if json:
        say_json(_report(store.network, verdict, verified, witnesses, signatures))
    else:
        lines = verdict_lines(verdict, short=unanswered or failed, unasked=unasked)
        lines += [line for it in witnesses for line in _witness_lines(it)]
        say(*lines, *_verified_lines(verified, signatures))
    raise typer.Exit(1 if failed else EXIT_GAPS if verdict.gaps or unanswered else 0)


def _report(
    network: str, verdict: Verdict, verified: Verified, witnesses: list[Witnessed], signatures: bool
) -> dict[str, Any]:
    from ksp_pipeline.raw.wire import signature_text
    from ksp_pipeline.store.inspection import CAUSES

    unsigned = [{"slot": slot, "signature": signature_text(it)} for slot, it in verified.unsigned]
    return {
        "network": network,
        "slots": verdict.slots,
        "scope": verdict.scope.id,
        "digest": verified.digest,
        "transactions": verified.transactions,
        "variants": verified.variants,
        "blocks": verdict.blocks,
        "skipped_slots": verdict.skipped_slots,
        "single_witness_blocks": verdict.single_witness_blocks,
        "gaps": verdict.gaps,
        "attested": verdict.attested,
        "pruned": verdict.pruned,
        "chain_breaks": [it._asdict() for it in verdict.chain_breaks if not it.excepted],
        "exceptions": [it._asdict() for it in verdict.chain_breaks if it.excepted],
        "open_cases": verdict.open_cases,
        "disputed_slots": verdict.disputed_slots,
        "acquisition_complete": verdict.acquisition_complete,
        "canonical_complete": verdict.canonical_complete,
        "damage": [{**it._asdict(), "cause": CAUSES[it.kind]} for it in verified.findings],
        "bad_signature_count": verified.unsigned_count if signatures else None,
        "bad_signatures": unsigned if signatures else None,
        "against": witnesses,
    }


def _witness_lines(it: Witnessed) -> list[str]:
    from ksp_pipeline.raw.slots import describe

    earlier = f"; it had sent {it.earlier:,} before" if it.earlier else ""
    return [
        f"Endpoint {it.endpoint} agrees on {count(it.agreeing, 'block')} "
        f"({size(it.reply_bytes)} downloaded{earlier}).",
        *([f"  It disagrees on: {describe(it.disagreeing)}."] if it.disagreeing else []),
        *([f"  It gave no block for: {describe(it.unanswered)}."] if it.unanswered else []),
        *(f"  slot {slot}: {cause}" for slot, cause in sorted(it.causes.items())[:1]),
    ]


def _verified_lines(it: Verified, signatures: bool) -> list[str]:
    from ksp_pipeline.raw.wire import signature_text
    from ksp_pipeline.store.inspection import CAUSES

    if it.findings:
        damaged = count(len({slot for slot, _ in it.findings}), "slot")
        lines = [f"DAMAGED: {damaged}. `ksp repair` mends them."]
        lines += [f"  slot {slot}: {CAUSES[kind]}" for slot, kind in it.findings[:_MOST_SHOWN]]
    else:
        lines = [f"Rehashed {count(it.variants, 'variant')}: no damage."]
    if it.unsigned:
        lines.append(
            f"BAD SIGNATURES: {count(it.unsigned_count, 'transaction')}. "
            "`ksp backfill SLOT --refetch --rpc URL` asks another endpoint."
        )
        lines += [
            f"  slot {slot}: {signature_text(raw)}" for slot, raw in it.unsigned[:_MOST_SHOWN]
        ]
    elif signatures:
        lines.append("Every signature verifies.")
    if it.digest:
        lines.append(f"Digest of {count(it.transactions, 'transaction')}: {it.digest}")
    return lines
