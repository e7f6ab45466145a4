"""`ksp repair`."""

from typing import Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import say
from ksp_pipeline.cli.progress import interruptible, shown_progress


def repair(
    slots: Annotated[
        str | None, typer.Argument(metavar="[RANGE]", help="Only the gaps in these slots.")
    ] = None,
    rpc: options.Rpc = None,
    proof: options.Proof = False,
    network: options.Network = None,
) -> None:
    """Close gaps, the parked ones too, and mend what `ksp verify` found damaged."""
    with interruptible():
        from ksp_pipeline.backfill.repair import repair as repair_gaps
        from ksp_pipeline.cli.result import finish
        from ksp_pipeline.raw.slots import EVERY_SLOT, intersect, union

        settings = options.settings_with(rpc=rpc, network=network)
        with settings.open_store() as store:
            wanted = EVERY_SLOT if slots is None else options.stored_range(store, slots)
            if not intersect(union(gap.slots for gap in store.coverage.gaps()), [wanted]):
                say("No gaps: nothing to repair.")
                return
            endpoints = settings.http_endpoints(store.network, "backfill")
            with shown_progress() as watch:
                result = repair_gaps(
                    *(store, endpoints, wanted, options.new_run()),
                    proof=proof,
                    processes=settings.processes,
                    watch=watch,
                )
        finish(result)
