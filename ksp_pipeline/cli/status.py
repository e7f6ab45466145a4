"""`ksp status`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ksp_pipeline.cli import options
from ksp_pipeline.cli.live import worker_rows
from ksp_pipeline.cli.output import count, say, say_json
from ksp_pipeline.raw.slots import SlotRange, describe, intersect, total, union

if TYPE_CHECKING:
    from ksp_pipeline.raw.scope import Scope
    from ksp_pipeline.store.facade import Store

_MOST_ACCOUNTS = 2


def status(json: options.Json = False, network: options.Network = None) -> None:
    """Show where things stand."""
    with options.settings_with(network=network).open_store() as store:
        totals = store.activity.totals()
        asked = store.coverage.asked()
        attested = {
            scope: runs
            for scope, ranges in asked.items()
            if scope.accounts and (runs := _only_attested(store, scope, ranges))
        }
        worker = store.workers.latest()
        standing = store.repairs.gaps()
        running = store.campaigns.running()
        paused = store.disk.pause()
    gaps = union(it.slots for it in standing)
    parked = [it for it in standing if it.state == "parked"]
    if json:
        say_json(
            {
                "network": store.network,
                "transactions": totals.transactions,
                "blocks": totals.blocks,
                "single_witness_blocks": totals.single_witness_blocks,
                "asked": {scope.id: ranges for scope, ranges in asked.items()},
                "attested": {scope.id: ranges for scope, ranges in attested.items()},
                "gaps": gaps,
                "parked": [
                    {"scope": it.scope.id, "slots": it.slots, "reason": it.reason} for it in parked
                ],
                "running_campaigns": running,
                "paused": paused,
                "acquisition_complete": not gaps,
                "canonical_complete": not totals.open_cases,
                "unresolved_content_conflict_count": totals.open_cases,
                "auto_resolved_conflict_count": totals.auto_resolved,
                "canonical_promotion_count": totals.promotions,
                "worker": worker,
            }
        )
        return
    rows = [
        ("network", store.network),
        ("transactions", f"{totals.transactions:,}"),
        ("blocks", f"{totals.blocks:,} ({totals.single_witness_blocks:,} on a single witness)"),
    ]
    for scope, ranges in asked.items():
        rows.append(("scope", f"{_name(scope)}: {describe(ranges)}"))
        if scope in attested:
            rows.append(("  attested only", describe(attested[scope])))
    rows.append(("gaps", f"{count(total(gaps), 'slot')}: {describe(gaps)}" if gaps else "none"))
    for why in dict.fromkeys(it.reason for it in parked):
        slots = union(it.slots for it in parked if it.reason == why)
        rows.append(("parked", f"{describe(slots)}: {why}"))
    if running:
        rows.append(("campaigns running", ", ".join(map(str, running))))
    if paused:
        rows.append(("paused", paused))
    busy = all(it.state == "fetching" for it in standing)
    unfinished = "not yet: a campaign is fetching the gaps" if busy else "no: see `ksp repair`"
    rows += [
        ("acquisition_complete", unfinished if gaps else "yes"),
        ("canonical_complete", "no: see `ksp conflicts list`" if totals.open_cases else "yes"),
        (
            "conflicts",
            f"{totals.open_cases:,} open, {totals.auto_resolved:,} resolved automatically, "
            f"{count(totals.promotions, 'promotion')}",
        ),
        *worker_rows(worker),
    ]
    say(*(f"{name:<20}  {value}" for name, value in rows))


def _only_attested(store: Store, scope: Scope, asked: list[SlotRange]) -> list[SlotRange]:
    slots = SlotRange(asked[0].first, asked[-1].last)
    attested = intersect(asked, store.coverage.spans(scope, "attested", slots))
    return intersect(attested, store.coverage.unproven(scope, slots))


def _name(scope: Scope) -> str:
    shown = sorted(scope.accounts)[:_MOST_ACCOUNTS]
    if more := len(scope.accounts) - len(shown):
        shown.append(f"{more:,} more")
    return f"{scope.id} ({', '.join(shown)})" if shown else scope.id
