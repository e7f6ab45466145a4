"""`ksp heal`."""

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import EXIT_GAPS, count, say, say_json
from ksp_pipeline.cli.progress import interruptible, shown_progress


def heal(
    slots: options.Range,
    rpc: options.Rpc = None,
    json: options.Json = False,
    network: options.Network = None,
) -> None:
    """Ask the other endpoints, each once, for what is truncated or unrecorded.

    It exits with 3 if an endpoint could not answer, and is still to be asked.
    """
    with interruptible():
        from ksp_pipeline.archive.heal import heal as heal_range

        settings = options.settings_with(rpc=rpc, network=network)
        with settings.open_store() as store:
            wanted = options.stored_range(store, slots)
            endpoints = settings.http_endpoints(store.network, "backfill", "hydration")
            with shown_progress() as watch:
                healed = heal_range(
                    *(store, endpoints, wanted, options.new_run()),
                    processes=settings.processes,
                    watch=watch,
                )
    if json:
        say_json(healed)
    else:
        lines = [
            f"Slots {wanted}: healed {healed.healed:,} of {count(healed.lacking, 'transaction')} "
            f"that lacked something. Asked for {count(healed.transactions_asked, 'transaction')} "
            f"and {count(healed.blocks_asked, 'block')}."
            if healed.lacking
            else f"Slots {wanted}: nothing is left to ask {', '.join(it.id for it in endpoints)}."
        ]
        if healed.postponed:
            lines.append(f"INCOMPLETE: still to ask about: {healed.postponed:,}. Run it again.")
        lines += [f"  {problem}" for problem in healed.problems.values()]
        if healed.open_cases:
            lines.append(f"Open cases: {healed.open_cases:,}. See `ksp conflicts list`.")
        say(*lines)
    raise typer.Exit(EXIT_GAPS if healed.postponed else 0)
