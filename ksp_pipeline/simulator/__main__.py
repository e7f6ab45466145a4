"""The simulator as a process. It prints one JSON line once ready, and ends with its input.

{"providers": [{"id", "url", "ws_url", "grpc_url"}], "genesis_hash", "first_slot", "tip"}
"""

import argparse
import json
import os
import select
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path

from ksp_pipeline.errors import UsageError
from ksp_pipeline.simulator.chain import FileChain
from ksp_pipeline.simulator.demo import Demo
from ksp_pipeline.simulator.ledger import GENESIS_HASH, Ledger
from ksp_pipeline.simulator.provider import Provider


def serve(
    chain: Ledger, providers: dict[str, Provider], tick: Callable[[], None] = lambda: None
) -> None:
    with ExitStack() as stack, suppress(KeyboardInterrupt):
        for provider in providers.values():
            stack.enter_context(provider)
        ready = {
            "providers": [
                {"id": name, "url": each.url, "ws_url": each.ws_url, "grpc_url": each.grpc_url}
                for name, each in providers.items()
            ],
            "genesis_hash": chain.genesis_hash,
            "first_slot": chain.first_slot,
            "tip": chain.tip,
        }
        print(json.dumps(ready), flush=True)
        # The input closes however the parent ends, so even kill -9 leaves no simulator behind.
        while not select.select([sys.stdin], [], [], 0.5)[0] or os.read(sys.stdin.fileno(), 4096):
            tick()


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m ksp_pipeline.simulator",
        description="Serve a Solana cluster on loopback until standard input closes.",
    )
    modes = parser.add_subparsers(dest="mode", required=True)
    demo_mode = modes.add_parser("demo", help="a growing chain behind three providers")
    demo_mode.add_argument(
        "--started",
        type=int,
        default=int(time.time()),
        help="the Unix time of an earlier run's start, to resume its chain (default: now)",
    )
    files_mode = modes.add_parser("files", help="the SLOT.json and SLOT.json.zst files of a folder")
    files_mode.add_argument("folder", type=Path)
    files_mode.add_argument("--genesis-hash", default=GENESIS_HASH)
    arguments = parser.parse_args()

    if arguments.mode == "demo":
        demo = Demo(arguments.started)
        serve(demo.chain, demo.providers, demo.tick)
        return
    try:
        chain = FileChain(arguments.folder.glob("*"), genesis_hash=arguments.genesis_hash)
    except UsageError as error:
        parser.error(f"{arguments.folder}: {error}")
    serve(chain, {"files": Provider(chain)})


if __name__ == "__main__":
    main()
