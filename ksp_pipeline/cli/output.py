"""Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Iterable, Sequence
from typing import Any

from ksp_pipeline.raw.text import count as count
from ksp_pipeline.raw.text import duration as duration
from ksp_pipeline.raw.text import printable
from ksp_pipeline.raw.text import size as size

EXIT_GAPS = 3


def say(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", flush=True)


def note(*lines: str) -> None:
    print(*map(printable, lines), sep="\n", file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    import json

    import msgspec

    # Escaped to ASCII, chain text cannot steer a terminal.
    say(json.dumps(msgspec.to_builtins(value), indent=2))


def say_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Never wrapped or cut, so that a signature can be copied and a line grepped."""
    cells = [list(header), *([_cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    say(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells))


def _cell(value: object) -> str:
    if isinstance(value, list | tuple):
        return ", ".join(map(_cell, value))
    return "-" if value is None else printable(str(value)).replace("\n", " ")
