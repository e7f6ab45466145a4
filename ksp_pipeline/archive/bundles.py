"""A bundle: one pruned partition on disk, as a folder with a manifest and a file of records.

Each record is MessagePack, after its size as eight bytes.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from ksp_pipeline.archive.files import checksum
from ksp_pipeline.errors import BadData, KspError, WrongNetwork
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.records import Record

FORMAT = "ksp.bundle"
FORMAT_VERSION = 1
_MANIFEST = "manifest.json"
_RECORDS = "records.msgpack"


class _Format(msgspec.Struct):
    format: str
    format_version: int


class Manifest(_Format):
    archive: str
    network: str
    genesis_hash: str | None
    first_slot: int
    last_slot: int
    created_at: datetime
    size: int
    sha256: str


class Bundle(NamedTuple):
    path: Path
    manifest: Manifest

    @property
    def slots(self) -> SlotRange:
        return SlotRange(self.manifest.first_slot, self.manifest.last_slot)

    def records(self) -> Iterator[Record]:
        with (self.path / _RECORDS).open("rb") as file:
            while size := int.from_bytes(file.read(8)):
                yield msgspec.msgpack.decode(file.read(size))


def write_bundle(
    folder: Path, store: Store, slots: SlotRange, records: Iterable[Record]
) -> tuple[Path, bool]:
    """Its path, and whether that is new. It has its name only once it is whole and durable."""
    partial = folder / f".{slots.first}-{slots.last}.{archive_id(store)}.partial"
    shutil.rmtree(partial, ignore_errors=True)
    created = [it for it in (folder, *folder.parents) if not it.exists()]
    try:
        partial.mkdir(parents=True)
        digest = hashlib.sha256()
        with (partial / _RECORDS).open("wb") as file:
            for record in records:
                encoded = msgspec.msgpack.encode(record)
                for piece in (len(encoded).to_bytes(8), encoded):
                    file.write(piece)
                    digest.update(piece)
            size = file.tell()
        manifest = Manifest(
            *(FORMAT, FORMAT_VERSION, archive_id(store), store.network, store.genesis_hash, *slots),
            *(datetime.now(UTC), size, digest.hexdigest()),
        )
        (partial / _MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)))
        _sync(partial / _RECORDS, partial / _MANIFEST, partial)
        final = folder / _name(manifest)
        if is_new := not final.exists():
            partial.rename(final)
        else:
            # The same records were bundled before: by a prune that was killed, or since undone.
            for name in (_RECORDS, _MANIFEST):
                (partial / name).replace(final / name)
    except OSError as error:
        raise KspError(f"a bundle cannot be written in {folder}: {error.strerror}") from None
    finally:
        shutil.rmtree(partial, ignore_errors=True)
    _sync(final, folder, *(it.parent for it in created))
    return final, is_new


def archive_id(store: Store) -> str:
    """Tells apart the archives that share a folder. A dump keeps it."""
    return store.reads.archive_id[:8]


def list_bundles(folder: Path, slots: SlotRange) -> list[Path]:
    """Those that touch these slots, by their names alone."""
    found = []
    for path in folder.glob("[0-9]*-[0-9]*-*"):
        first, last, _ = path.name.split("-", 2)
        if (
            first.isdecimal()
            and last.isdecimal()
            and int(first) <= slots.last
            and int(last) >= slots.first
        ):
            found.append(path)
    return found


def open_bundle(path: Path, store: Store) -> Bundle:
    """Checks its format, its network and every byte."""
    try:
        text = (path / _MANIFEST).read_bytes()
        found = msgspec.json.decode(text, type=_Format)
        if (found.format, found.format_version) != (FORMAT, FORMAT_VERSION):
            raise BadData(f"{path} is not in a format that this KSP reads: upgrade KSP")
        manifest = msgspec.json.decode(text, type=Manifest)
        hashes = {manifest.genesis_hash, store.genesis_hash} - {None}
        if manifest.network != store.network or len(hashes) > 1:
            raise WrongNetwork(
                f"{path} is from another network ({manifest.network}, genesis hash "
                f"{manifest.genesis_hash}) than this archive of {store.network}"
            )
        digest = checksum(path / _RECORDS)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise _damaged(path, f"{Path(error.filename).name} is missing") from None
    except (msgspec.DecodeError, UnicodeError):
        raise _damaged(path, "its manifest cannot be read") from None
    if digest != manifest.sha256:
        raise _damaged(path, "its records do not match their checksum")
    if path.name != _name(manifest):
        raise _damaged(path, "its manifest does not match its name")
    return Bundle(path, manifest)


def _name(manifest: Manifest) -> str:
    """It ends in a checksum of the manifest, which holds that of the records. Not of its date."""
    fields = msgspec.structs.asdict(manifest) | {"created_at": None}
    digest = hashlib.sha256(msgspec.json.encode(fields)).hexdigest()
    return f"{manifest.first_slot}-{manifest.last_slot}-{manifest.archive}-{digest[:16]}"


def _damaged(path: Path, cause: str) -> BadData:
    return BadData(f"{path} is damaged ({cause}): put a good copy in its place")


def _sync(*paths: Path) -> None:
    for path in paths:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
            # So that checking it reads the disk, and not the cache.
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        finally:
            os.close(descriptor)
