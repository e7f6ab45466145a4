"""Builds the address index, and lists an address's transactions newest first."""

from array import array
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from struct import iter_unpack, pack
from typing import NamedTuple

from solders.pubkey import Pubkey

from ksp_pipeline.archive.accounts import known_accounts
from ksp_pipeline.archive.building import Built, Piece, build
from ksp_pipeline.archive.meta import read_loaded, read_record
from ksp_pipeline.archive.selection import keeps, select
from ksp_pipeline.errors import NotFound
from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.scope import ALL, Scope
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange, intersect, subtract, union
from ksp_pipeline.raw.wire import KEY_SIZE
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.pages import UNKNOWN_INDEX, Holes, Page
from ksp_pipeline.store.postings import (
    CHUNK_SLOTS,
    NUMBER_BITS,
    UNDECIDED,
    Unindexed,
    address_key,
    chunk_rows,
)

_SCANNED_PAGES = 8


class Mention(NamedTuple):
    slot: int
    block_time: int | None
    content: Content


class Mentions(NamedTuple):
    found: list[Mention]
    """Newest first. As in a scope, one whose accounts are not all known is among them."""
    examined: SlotRange
    """Down to the last one found, if the limit was reached. The rest is about these slots."""
    unindexed: list[SlotRange]
    stale: list[SlotRange]
    """These and the unindexed ones were not searched."""
    holes: Holes

    @property
    def complete(self) -> bool:
        return self.holes.complete and not (self.unindexed or self.stale)


def build_address_index(store: Store, slots: SlotRange | None = None, scope: Scope = ALL) -> Built:
    """Of all that is stored in these slots, or anywhere. `scope` only decides the holes."""

    def pieces(todo: list[SlotRange]) -> Iterator[Piece]:
        sequence = store.activity.totals().sequence
        chunks = union((it.first & -CHUNK_SLOTS, it.last | CHUNK_SLOTS - 1) for it in todo)
        for run in chunks:
            for part, held in store.reads.pieces(run, CHUNK_SLOTS):
                if held:
                    yield _chunk(store, part)
                else:
                    yield Piece(part, sequence, store.reads.holes(part).short, 0, {})

    return build(store, "addresses", ALL, slots, pieces, scope)


def mentions(
    store: Store,
    address: str,
    slots: SlotRange = EVERY_SLOT,
    *,
    before: bytes | None = None,
    until: bytes | None = None,
    limit: int = 1000,
    no_votes: bool = False,
) -> Mentions:
    """Between two signatures, both left out; one that is not stored raises NotFound.

    Slots that the index lacks are scanned if they hold little, as those at a live tip do.
    """
    scope = Scope.of(no_votes, [address])
    newest, oldest = (_position(store, it) if it else None for it in (before, until))
    slots = SlotRange(
        max(slots.first, oldest[0]) if oldest else slots.first,
        min(slots.last, newest[0]) if newest else slots.last,
    )
    holes: list[Holes] = []
    unsearched: list[SlotRange] = []

    def newest_first() -> Iterator[Mention]:
        for page in _pages_backwards(store, slots, scope):
            if isinstance(page, Unindexed):
                unsearched.append(page.slots)
                holes.append(store.reads.holes(page.slots, scope, count_blocks=False))
                continue
            holes.append(page.holes)
            for slot, block_time, contents, _ in page.unpacked(newest_first=True):
                for content in reversed(contents):
                    late = newest and slot == newest[0] and _order(slot, content) >= newest
                    early = oldest and slot == oldest[0] and _order(slot, content) <= oldest
                    if not (late or early) and keeps(scope, content):
                        yield Mention(slot, block_time, content)

    found = list(islice(newest_first(), limit))
    examined = slots._replace(first=found[-1].slot) if found and len(found) == limit else slots
    state = store.derived.state("addresses") if unsearched else None
    stale = intersect(union(unsearched), state.stale if state else [])
    unindexed = subtract(union(unsearched), stale)
    return Mentions(found, examined, unindexed, stale, Holes.joined(holes).within(examined))


def _pages_backwards(store: Store, slots: SlotRange, scope: Scope) -> Iterator[Page | Unindexed]:
    allowance = _SCANNED_PAGES
    while slots.first <= slots.last:
        page = store.postings.page(slots, scope, newest_first=True)
        if isinstance(page, Unindexed):
            scanned = list(islice(store.reads.pages(page.slots, scope), allowance + 1))
            whole = scanned[-1].slots.last == page.slots.last
            allowance = max(0, allowance - sum(not it.empty for it in scanned))
            yield from reversed(scanned) if whole else [page]
        else:
            yield page
        slots = slots._replace(last=page.slots.first - 1)


def _position(store: Store, signature: bytes) -> tuple[int, int, bytes]:
    if not (stored := store.reads.transaction(signature)):
        raise NotFound("the signature to start or stop at is not stored")
    return _order(stored.slot, stored.content)


def _order(slot: int, content: Content) -> tuple[int, int, bytes]:
    index = read_record(content).transaction_index
    return slot, UNKNOWN_INDEX if index is None else index, content.signature


def _chunk(store: Store, slots: SlotRange) -> Piece:
    lists: dict[bytes | str, array[int]] = {}
    pages = []
    for page in select(store, slots, ALL):
        pages.append((page.sequence, page.holes, page.transactions))
        for slot, _, contents, numbers in page.stored:
            base = slot - slots.first << NUMBER_BITS
            for content, number in zip(contents, numbers, strict=True):
                keys, loaded, complete = known_accounts(content.wire, read_loaded(content))
                addresses = [key for (key,) in iter_unpack(f"{KEY_SIZE}s", keys)]
                place = base | number
                for address in (*addresses, *loaded) if complete else (UNDECIDED,):
                    try:
                        lists[address].append(place)
                    except KeyError:
                        lists[address] = array("I", [place])
    keyed: dict[int, bytes] = {}
    for address, places in lists.items():
        # Loaded text that is no address can never be asked for.
        with suppress(ValueError):
            raw = address if isinstance(address, bytes) else bytes(Pubkey.from_string(address))
            key = address_key(raw)
            keyed[key] = keyed.get(key, b"") + pack(f"<{len(places)}I", *places)
    sequences, holes, counts = zip(*pages, strict=True)
    short = Holes.joined(holes).short
    return Piece(slots, sequences[0], short, sum(counts), chunk_rows(slots.first, keyed))
