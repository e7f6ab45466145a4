"""Pages back through an address's history, and knows how far down that listing is whole.

A short page only says that one node's history ended. Slots count as listed when an older entry
has been seen, or when a node that holds them has nothing more and no other endpoint has either.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from ksp_pipeline.errors import BadData, EndpointError, UsageError
from ksp_pipeline.raw.delivery import Slot
from ksp_pipeline.raw.results import PARITY_OPTIONS
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.raw.wire import parse_signature, signature_text
from ksp_pipeline.transport.pool import UNAVAILABLE, Pool

PAGE = 1_000
_SMALLEST_PAGE = 100
_ENTRIES_A_SLOT = 25
_CURSOR_WINDOW = 500
_CURSOR_BLOCKS = 3
_FINALIZED = {"commitment": "finalized"}


class Entry(NamedTuple):
    slot: int
    signature: bytes


class _Listed(msgspec.Struct):
    slot: Slot
    signature: str


class _Placed(msgspec.Struct):
    slot: Slot


class _Signatures(msgspec.Struct):
    signatures: list[str] = []


def locate(pool: Pool, signature: bytes, **options: Any) -> Entry:
    params = [signature_text(signature), PARITY_OPTIONS]
    return Entry(pool.call("getTransaction", params, _Placed, **options).value.slot, signature)


@dataclass
class Listing:
    pool: Pool
    account: str
    slots: SlotRange
    before: Entry | None = None
    """The cursor, which moves down as pages come."""
    until: Entry | None = None
    floor: int | None = None
    """Set where the listing stops short only because no endpoint's history starts earlier."""
    problems: dict[str, EndpointError] = field(default_factory=dict)
    _lowest: int = field(init=False)
    _tips: dict[str, int] = field(default_factory=dict)
    _floors: dict[str, int] = field(default_factory=dict)
    """Of the endpoints that have nothing more to list."""

    def __post_init__(self) -> None:
        self._lowest = self.slots.last + 1

    @property
    def listed(self) -> SlotRange:
        """Every entry of these slots has been yielded. It may be empty."""
        return SlotRange(max(self._lowest, self.slots.first), self.slots.last)

    @property
    def whole(self) -> bool:
        return self._lowest <= self.slots.first

    def pages(self) -> Iterator[list[Entry]]:
        """Newest first. Raises EndpointError only when every endpoint is down."""
        yield from self._ask_each()
        if self._tips and not self._started and (tip := max(self._tips.values())) < self.slots.last:
            self.slots, self._lowest = SlotRange(self.slots.first, tip), tip + 1
            behind, self.problems = self.problems, {}
            yield from self._ask_each()
            self.problems |= behind
        if self.whole:
            return
        if self._floors:
            floor = min(self._floors.values())
            self._lowest = min(self._lowest, floor)
            self.floor = None if self.whole or self.problems else floor
            yield []
        elif all(it.code == UNAVAILABLE for it in self.problems.values()):
            raise EndpointError(self.cause, UNAVAILABLE)

    @property
    def cause(self) -> str:
        """Why it is not whole."""
        ends = (
            f"endpoint {id_}: its history starts at slot {it}" for id_, it in self._floors.items()
        )
        return "; ".join([*map(str, self.problems.values()), *ends])

    @property
    def _started(self) -> bool:
        return self._lowest <= self.slots.last

    def _ask_each(self) -> Iterator[list[Entry]]:
        waiting = [it.id for it in sorted(self.pool.endpoints, key=lambda it: it.priority)]
        # Nothing waits for an endpoint that is down or cooling while another may do.
        for patient in (False, True):
            for endpoint in waiting:
                if self.whole or (patient and self._held_by_one()):
                    return
                try:
                    yield from self._ask(endpoint, patient)
                    self.problems.pop(endpoint, None)
                except EndpointError as error:
                    if error.code == "stopped":
                        raise
                    self.problems[endpoint] = error
            waiting = [id_ for id_, it in self.problems.items() if it.code == UNAVAILABLE]

    def _held_by_one(self) -> bool:
        return any(floor <= self.slots.first for floor in self._floors.values())

    def _ask(self, endpoint: str, patient: bool) -> Iterator[list[Entry]]:
        options: dict[str, Any] = {"avoid": self.pool.others(endpoint), "wait": patient}

        def call(method: str, params: list[Any], kind: Any, read: Any = None) -> Any:
            return self.pool.call(method, params, kind, read, **options).value

        first, last = self.slots
        if (floor := self.pool.floors.get(endpoint, 0)) > self.listed.first - 1:
            self._floors[endpoint] = floor
            return
        tip = self._tips[endpoint] = self.pool.finalized_slot(**options).value
        if tip < last:
            raise EndpointError(f"endpoint {endpoint}: it has only reached slot {tip}", "behind")
        # An older node answers a cursor that it does not know with an empty page.
        for cursor in filter(None, (self.before, self.until)):
            locate(self.pool, cursor.signature, **options)
        limit = min(PAGE, max(_SMALLEST_PAGE, _ENTRIES_A_SLOT * self.slots.size))
        jumped = False
        while page := call(
            "getSignaturesForAddress", self._params(limit), list[_Listed], self._read
        ):
            full, limit = len(page) == limit, PAGE
            self.before = page[-1]
            self._lowest = min(self._lowest, page[-1].slot + 1)
            yield [it for it in page if first <= it.slot <= last]
            if self.whole:
                return
            if full and not jumped and page[-1].slot > last + 1:
                jumped = True
                self.before = _cursor_after(call, last, page[-1].slot) or self.before
        # Asked only now: a node that prunes may have moved it during the paging.
        self._floors[endpoint] = call("getFirstAvailableBlock", [], Slot)

    def _params(self, limit: int) -> list[Any]:
        cursors = {"before": self.before, "until": self.until}
        named = {name: signature_text(it.signature) for name, it in cursors.items() if it}
        # Behind a load balancer, the node that answers may not be the one that gave the tip.
        context = max(self.slots.last, self.before.slot if self.before else 0)
        return [self.account, {**_FINALIZED, "limit": limit, "minContextSlot": context, **named}]

    def _read(self, listed: list[_Listed]) -> list[Entry]:
        page = [Entry(it.slot, _signature(it.signature)) for it in listed]
        entries = [self.before, *page] if self.before else page
        if self.before in page or any(a.slot < b.slot for a, b in pairwise(entries)):
            raise BadData("an address's history is out of order, or ignores the cursor")
        return page


def _cursor_after(call: Callable[..., Any], slot: int, below: int) -> Entry | None:
    """Any signature of a block soon after `slot`. Without one, the paging just takes longer."""
    bounds = [slot + 1, min(slot + _CURSOR_WINDOW, below - 1), _FINALIZED]
    options = {**PARITY_OPTIONS, "transactionDetails": "signatures", "rewards": False}
    with suppress(EndpointError, BadData):
        later = [it for it in call("getBlocks", bounds, list[Slot]) if slot < it < below]
        for it in later[:_CURSOR_BLOCKS]:
            if signatures := call("getBlock", [it, options], _Signatures).signatures:
                return Entry(it, _signature(signatures[0]))
    return None


def _signature(text: str) -> bytes:
    try:
        return parse_signature(text)
    except UsageError:
        raise BadData("a reply lists a malformed signature") from None
