"""`ksp up`, `ksp down` and `ksp celery-worker`."""

import os
from contextlib import ExitStack, suppress
from typing import Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import note, say
from ksp_pipeline.errors import UsageError


def up(
    demo: Annotated[
        bool, typer.Option("--demo", help="On a simulated chain, in a home of its own.")
    ] = False,
    port: Annotated[int, typer.Option(min=1, max=65534, help="Dagster's.")] = 3000,
    desk_port: Annotated[
        int | None, typer.Option(min=1, max=65535, help="The Desk's.  [default: --port + 1]")
    ] = None,
    network: options.Network = None,
) -> None:
    """Start Postgres, Dagster and the Desk, until Ctrl-C or `ksp down`."""
    from ksp_pipeline.cli import demo as demos
    from ksp_pipeline.cli import stack as stacks
    from ksp_pipeline.cli.processes import claimed

    desk_port = desk_port or port + 1
    if desk_port == port:
        raise UsageError("Dagster and the Desk need a port each")
    if network:
        os.environ["KSP_NETWORK"] = network
    home = demos.demo_home() if demo else options.settings_with().home_path
    stacks.stop_on_signals()
    with suppress(KeyboardInterrupt), ExitStack() as exits:
        processes = exits.enter_context(claimed(home))
        for number, option in ((port, "--port"), (desk_port, "--desk-port")):
            choice = f"{option} {number + 10 if number < 65000 else number - 10}"
            command = f"`make demo ARGS='{choice}'`" if demo and "MAKELEVEL" in os.environ else None
            stacks.require_free(number, f"as with {command or choice}")
        hint = exits.enter_context(demos.simulated(home, processes)) if demo else None
        settings = options.settings_with()
        if settings.broker_url:
            from ksp_pipeline.defs.celery import check_broker

            check_broker(settings)
        note("Starting Postgres, Dagster and the Desk...")
        exits.callback(stacks.release_postgres, settings)
        stack = stacks.Stack(settings, processes, port, desk_port)
        exits.enter_context(stack.opened())
        if demo:
            demos.start(stack)
        else:
            stack.start()
        say(f"Dagster  {stack.url}/asset-groups", f"Desk     {stack.desk_url}")
        if hint:
            say(f"CLI      {hint} ksp status")
        note("Ready. Ctrl-C or `ksp down` stops it all.")
        stack.supervise()
    note("Stopped.")


def down() -> None:
    """Stop Dagster, the Desk and the private Postgres, and those of the demo."""
    from ksp_pipeline.cli.homes import demo_folder, given_home
    from ksp_pipeline.cli.processes import LOCK_FILE, claimed
    from ksp_pipeline.store.cluster import Cluster

    # No setting is read, so that a broken ksp.toml cannot keep anything running.
    for home in filter(None, (demo_folder(), given_home())):
        with ExitStack() as exits:
            if (home / LOCK_FILE).exists():
                exits.enter_context(claimed(home, evict=True))
            Cluster(home).stop()
    note("Stopped.")


def celery_worker(
    runs: Annotated[int, typer.Option(min=1, max=256, help="How many runs at once.")] = 1,
) -> None:
    """Execute Dagster's runs on this machine, for a `ksp up` with the same KSP_BROKER_URL."""
    os.environ.update(GRPC_VERBOSITY="NONE", DAGSTER_DISABLE_TELEMETRY="1")
    from ksp_pipeline.defs import celery, control

    settings = options.settings_with()
    celery.check_broker(settings)
    settings.open_store().close()
    folder = settings.home_path / "dagster"
    control.write_instance(folder, settings)
    os.environ["DAGSTER_HOME"] = str(folder)
    note("Waiting for runs. Ctrl-C lets those under way finish; a second one ends them.")
    raise typer.Exit(celery.work(settings, runs))
