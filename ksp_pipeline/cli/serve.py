"""`ksp serve`."""

import os
from typing import Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import note


def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 3001,
    host: Annotated[
        str, typer.Option(help="The address to listen on. Past loopback, set KSP_DESK_TOKEN.")
    ] = "127.0.0.1",
    network: options.Network = None,
) -> None:
    """Serve the Desk at /, JSON-RPC at /rpc, /metrics and /health."""
    from ksp_pipeline.desk.app import make_app
    from ksp_pipeline.desk.guard import TOKEN_VARIABLE
    from ksp_pipeline.desk.server import listen, make_server, url_of

    settings = options.settings_with(network=network)
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    with listen(host, port, token) as listener, settings.open_store() as store:
        server = make_server(make_app(store, token, settings.max_lag_seconds))
        note(f"The Desk is at {url_of(listener)}/ and JSON-RPC at {url_of(listener)}/rpc")
        server.run([listener])
