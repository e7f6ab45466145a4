"""What a folder of Parquet files holds."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from ksp_pipeline.archive.files import replacing
from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.slots import SlotRange

# Readers of a Parquet folder pass over names that start with an underscore.
NAME = "_manifest.json"


class File(msgspec.Struct):
    slots: list[SlotRange]
    transactions: int
    bytes: int
    sha256: str
    archive: str
    sequence: int
    """Of that archive's change feed, when the file was begun."""


class Layout(msgspec.Struct):
    """What every file of a folder has in common."""

    version: int
    network: str
    scope: str
    no_votes: bool
    accounts: list[str]
    partition_width: int


class Manifest(msgspec.Struct):
    layout: Layout
    complete: list[SlotRange] = []
    """The folder holds all that the scope keeps in these slots."""
    attested: list[SlotRange] = []
    missing: list[SlotRange] = []
    """Asked for, and not complete."""
    files: dict[str, File] = {}


def read_manifest(folder: Path, layout: Layout) -> Manifest:
    try:
        manifest = msgspec.json.decode((folder / NAME).read_bytes(), type=Manifest)
    except FileNotFoundError:
        return Manifest(layout)
    except msgspec.DecodeError:
        raise UsageError(f"{folder / NAME} is damaged: export to another folder") from None
    for name, wanted in msgspec.structs.asdict(layout).items():
        if (held := getattr(manifest.layout, name)) != wanted:
            raise UsageError(
                f"{folder} holds an export whose {name} is {held}, not {wanted}: use another folder"
            )
    return manifest


@contextmanager
def editing(folder: Path, layout: Layout) -> Iterator[Manifest]:
    """Concurrent exports take turns."""
    with replacing(folder / NAME) as file:
        manifest = read_manifest(folder, layout)
        yield manifest
        manifest.files = dict(sorted(manifest.files.items()))
        file.write(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
