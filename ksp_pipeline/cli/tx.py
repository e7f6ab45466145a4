"""`ksp tx`."""

import sys
from typing import Annotated

import typer

from ksp_pipeline.cli import options
from ksp_pipeline.cli.output import say, say_json
from ksp_pipeline.errors import NotFound


def tx(
    signature: Annotated[str, typer.Argument(metavar="SIG", help="In base58.")],
    variants: Annotated[
        bool, typer.Option("--variants", help="List every variant and who sent it, as JSON.")
    ] = False,
    variant: Annotated[
        str | None, typer.Option(metavar="HASH", help="Print this variant's bytes.")
    ] = None,
    network: options.Network = None,
) -> None:
    """Print a transaction's canonical bytes."""
    from ksp_pipeline.raw.wire import parse_signature
    from ksp_pipeline.store.subjects import pick

    identity = parse_signature(signature)
    with options.settings_with(network=network).open_store() as store:
        if variant:
            # The same bytes in two slots print the same.
            by_hash = {it.hash: it for it in store.detail(identity).variants}
            write_payload(pick(list(by_hash.values()), variant).content.payload)
        elif variants:
            say_json(store.detail(identity).describe_variants())
        elif stored := store.reads.transaction(identity):
            write_payload(stored.content.payload)
        else:
            raise NotFound("no such transaction is stored")


def write_payload(payload: bytes) -> None:
    """Exactly, except to a terminal: there JSON escapes stand for what could steer it."""
    if sys.stdout.isatty():
        say(payload.decode())
    else:
        sys.stdout.buffer.write(payload + b"\n")
