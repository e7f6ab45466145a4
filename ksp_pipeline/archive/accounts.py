"""A transaction's accounts, as far as they are known."""

from ksp_pipeline.archive.meta import Loaded
from ksp_pipeline.errors import BadData
from ksp_pipeline.raw.wire import key_bytes, loads_addresses


def known_accounts(wire: bytes, loaded: Loaded | None) -> tuple[bytes, list[str], bool]:
    """The message's keys end to end, the loaded addresses in order, and whether that is all."""
    addresses = loaded.writable + loaded.readonly if loaded else []
    try:
        return key_bytes(wire), addresses, bool(addresses) or not loads_addresses(wire)
    except BadData:
        return b"", [], False
