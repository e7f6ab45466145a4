"""The raw export: one canonical payload a line, by slot and index."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from ksp_pipeline.archive.selection import ahead, select
from ksp_pipeline.raw.canonical import payload_parts
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.pages import Holes


class Exported(NamedTuple):
    transactions: int
    holes: Holes


def export_raw(
    store: Store, slots: SlotRange, scope: Scope, write: Callable[[bytes], object]
) -> Exported:
    """`write` is given whole lines."""

    def pages() -> Iterator[tuple[list[bytes], Exported]]:
        for page in select(store, slots, scope):
            lines = [b"".join(payload_parts(it.contents, b"\n")) for it in page.stored]
            yield lines, Exported(page.transactions, page.holes)

    transactions, holes = 0, []
    for chunks, part in ahead(pages()):
        for chunk in chunks:
            write(chunk)
        transactions += part.transactions
        holes.append(part.holes)
    return Exported(transactions, Holes.joined(holes))
