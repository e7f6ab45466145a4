"""Lists of cases and of history."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ksp_pipeline.cli.conflicts import arguments
from ksp_pipeline.cli.options import Json, Network
from ksp_pipeline.cli.output import count, note, say_json, say_table

if TYPE_CHECKING:
    from ksp_pipeline.store.cases import CaseGroup, CaseSummary, HistoryEntry


def list_cases(
    status: Annotated[arguments.Status, typer.Option()] = "open",
    field: arguments.Field = None,
    endpoint: arguments.Endpoint = None,
    slots: arguments.Slots = None,
    groups: Annotated[bool, typer.Option("--groups", help="Count alike cases instead.")] = False,
    limit: arguments.Limit = 100,
    json: Json = False,
    network: Network = None,
) -> None:
    """List cases, in slot order."""
    from ksp_pipeline.store.subjects import target_text

    with arguments.open_store(network) as store:
        wanted = arguments.case_filter(store, status, field, endpoint, slots)
        alike = store.cases.groups(wanted)
        cases = [] if groups else store.cases.page(wanted, limit)
    if json:
        say_json([it._asdict() for it in alike] if groups else list(map(plain_case, cases)))
    elif not alike:
        note("No such case." if status == "all" else f"No {status} case.")
    elif groups:
        say_groups(alike)
    else:
        say_table(
            ("SLOT", "STATUS", "CLASSIFICATION", "FIELDS", "ENDPOINTS", "SIGNATURE OR BLOCK"),
            (
                (
                    it.slot,
                    _status(it),
                    it.classification,
                    it.fields,
                    it.endpoints,
                    target_text(it.target),
                )
                for it in cases
            ),
        )
    if len(cases) == limit:
        note(f"These are the first {count(limit, 'case')}: see --limit and --groups.")


def history(
    field: arguments.Field = None,
    endpoint: arguments.Endpoint = None,
    slots: arguments.Slots = None,
    limit: arguments.Limit = 100,
    json: Json = False,
    network: Network = None,
) -> None:
    """List promotions and decisions, newest first."""
    with arguments.open_store(network) as store:
        wanted = arguments.case_filter(store, "all", field, endpoint, slots)
        entries = store.cases.history(wanted, limit)
    if json:
        say_json(list(map(plain_entry, entries)))
    else:
        say_history(entries, with_target=True)


def say_groups(groups: Sequence[CaseGroup]) -> None:
    say_table(
        ("OPEN", "ALL", "CLASSIFICATION", "FIELDS", "ENDPOINTS"),
        ((it.open_cases, it.cases, it.classification, it.fields, it.endpoints) for it in groups),
    )


def say_history(entries: Sequence[HistoryEntry], *, with_target: bool) -> None:
    header = ("TIME", "ACTION", "BY", "CANONICAL", "REASON", "SIGNATURE OR BLOCK")
    rows = [
        (
            f"{it.recorded_at:%Y-%m-%d %H:%M:%S%z}",
            *(it.action, it.actor),
            " -> ".join(
                h.hex()[:12] for h in dict.fromkeys((it.previous_hash, it.chosen_hash)) if h
            ),
            it.reason or None,
            plain_entry(it)["signature"] or it.slot,
        )
        for it in entries
    ]
    width = len(header) - (not with_target)
    say_table(header[:width], (row[:width] for row in rows))


def plain_case(case: CaseSummary) -> dict[str, Any]:
    fields = _plain(case._asdict())
    del fields["key"], fields["open"]
    return fields | {"status": _status(case)}


def plain_entry(entry: HistoryEntry) -> dict[str, Any]:
    return _plain(entry._asdict())


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    from ksp_pipeline.raw.wire import signature_text

    fields["signature"] = fields["signature"] and signature_text(fields["signature"])
    return {name: it.hex() if isinstance(it, bytes) else it for name, it in fields.items()}


def _status(case: CaseSummary) -> str:
    return "open" if case.open else "resolved"
