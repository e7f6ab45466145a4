"""`ksp status`."""

from ksp_pipeline.cli import options
from ksp_pipeline.cli.live import worker_rows
from ksp_pipeline.cli.output import count, say, say_json


def status(json: options.Json = False, network: options.Network = None) -> None:
    """Show where things stand."""
    from ksp_pipeline.raw.slots import describe, total, union

    with options.settings_with(network=network).open_store() as store:
        totals = store.activity.totals()
        asked = store.coverage.asked()
        worker = store.workers.latest()
        gaps = union(gap.slots for gap in store.coverage.gaps())
        parked = [gap for gap in store.repairs.gaps() if gap.state == "parked"]
        paused = store.disk.pause()
    if json:
        say_json(
            {
                "network": store.network,
                "transactions": totals.transactions,
                "blocks": totals.blocks,
                "single_witness_blocks": totals.single_witness_blocks,
                "asked": {scope.id: ranges for scope, ranges in asked.items()},
                "gaps": gaps,
                "parked": [
                    {"scope": it.scope.id, "slots": it.slots, "reason": it.reason} for it in parked
                ],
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
        *((f"scope {scope.id}", describe(ranges)) for scope, ranges in asked.items()),
        ("gaps", f"{count(total(gaps), 'slot')}: {describe(gaps)}" if gaps else "none"),
        *(
            ("parked", f"{describe(union(it.slots for it in parked if it.reason == why))}: {why}")
            for why in dict.fromkeys(it.reason for it in parked)
        ),
        *([("paused", paused)] if paused else []),
        ("acquisition_complete", "no: see `ksp repair`" if gaps else "yes"),
        ("canonical_complete", "no: see `ksp conflicts list`" if totals.open_cases else "yes"),
        (
            "conflicts",
            f"{totals.open_cases:,} open, {totals.auto_resolved:,} resolved automatically, "
            f"{count(totals.promotions, 'promotion')}",
        ),
        *worker_rows(worker),
    ]
    say(*(f"{name:<20}  {value}" for name, value in rows))
