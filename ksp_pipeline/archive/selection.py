"""What a scope keeps of a range, page by page."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from typing import NamedTuple, TypeVar

from ksp_pipeline.archive.meta import loaded_addresses
from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.pages import Holes, NumberedSlot, Page
from ksp_pipeline.store.postings import Unindexed

T = TypeVar("T")


class Selection(NamedTuple):
    slots: SlotRange
    sequence: int
    holes: Holes
    stored: list[NumberedSlot]

    @property
    def transactions(self) -> int:
        return sum(len(it.contents) for it in self.stored)


def select(store: Store, slots: SlotRange, scope: Scope) -> Iterator[Selection]:
    """The selections tile the range, and each is of one moment."""
    for page in ahead(_pages(store, slots, scope)):
        stored = [_narrowed(it, scope) if scope.filtered else it for it in page.unpacked()]
        yield Selection(page.slots, page.sequence, page.holes, [it for it in stored if it.contents])


def keeps(scope: Scope, content: Content) -> bool:
    # Without its loaded addresses a transaction is kept whenever they could matter,
    # so only then is its meta parsed.
    return scope.keeps(content.wire, None) and (
        not scope.accounts or scope.keeps(content.wire, loaded_addresses(content))
    )


def ahead(items: Iterator[T]) -> Iterator[T]:
    """Makes each item in a thread, while the caller works on the one before. None is no item."""
    with ThreadPoolExecutor(1, "ksp-read") as thread:
        coming = thread.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = thread.submit(next, items, None)
            yield item


def _pages(store: Store, slots: SlotRange, scope: Scope) -> Iterator[Page]:
    """Through the address index wherever it is fresh, and by a scan everywhere else."""
    while slots.first <= slots.last:
        page = store.postings.page(slots, scope) if scope.accounts else Unindexed(slots)
        yield from store.reads.pages(page.slots, scope) if isinstance(page, Unindexed) else [page]
        slots = slots._replace(first=page.slots.last + 1)


def _narrowed(stored: NumberedSlot, scope: Scope) -> NumberedSlot:
    kept = [keeps(scope, content) for content in stored.contents]
    return stored._replace(
        contents=[*compress(stored.contents, kept)], numbers=[*compress(stored.numbers, kept)]
    )
