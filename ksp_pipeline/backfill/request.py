"""What a campaign is asked to do. It is plain JSON and holds no URL, so it can be stored."""

from collections.abc import Callable, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.networks import DEFAULT_NETWORK
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import MAX_SLOT, SlotRange, parse_range, union
from ksp_pipeline.raw.wire import parse_key, parse_signature
from ksp_pipeline.transport.endpoints import Endpoint

Route = Literal["failover", "spread", "cross-check"]
MOST_SIGNATURES = 1_000_000


class Address(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    """An address's history, newest first. The two signatures are left out, the two slots kept."""

    address: str
    before: str | None = None
    until: str | None = None
    limit: int | None = None
    min_slot: int | None = None
    max_slot: int | None = None

    def check(self) -> None:
        parse_key(self.address)
        for signature in filter(None, (self.before, self.until)):
            parse_signature(signature)
        if self.limit is not None and self.limit < 1:
            raise UsageError("the limit must be 1 or more")
        first, last = self.min_slot or 0, MAX_SLOT if self.max_slot is None else self.max_slot
        if not (0 <= first <= MAX_SLOT and 0 <= last <= MAX_SLOT):
            raise UsageError("a slot bound is negative or too large")
        if first > last:
            raise UsageError(f"the slot bounds {first} and {last} are reversed")


class Request(msgspec.Struct, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    ranges: list[str] = []
    """Each `A..B`, one slot, `last:N` or `epoch:N`."""
    addresses: list[Address] = []
    signatures: list[str] = []
    no_votes: bool = False
    accounts: list[str] = []
    """With `no_votes`, the scope of the ranges."""
    proof: bool = False
    """Fill an account scope from whole blocks, in place of address history."""
    refetch: bool = False
    route: Route | None = None
    """Without one, the endpoints' own priorities stand."""
    witnesses: int | None = None
    """How many endpoints must give each block. A cross-check's default is 2."""
    endpoints: list[str] = []
    """Ids, best first. Without any, all that the campaign is handed."""

    @property
    def scope(self) -> Scope:
        return Scope.of(self.no_votes, self.accounts)

    @property
    def by_history(self) -> bool:
        return bool(self.accounts) and not self.proof

    @property
    def witnesses_wanted(self) -> int:
        return self.witnesses or (2 if self.route == "cross-check" else 1)

    def check(self) -> None:
        """Raises UsageError for whatever can be told without a Store or an endpoint."""
        if not (self.ranges or self.addresses or self.signatures):
            raise UsageError("nothing to fetch: give a range, an address or a list of signatures")
        self.slots(DEFAULT_NETWORK, lambda: MAX_SLOT)
        for account in self.accounts:
            parse_key(account)
        for address in self.addresses:
            address.check()
        if len(self.signatures) > MOST_SIGNATURES:
            raise UsageError(f"a campaign takes at most {MOST_SIGNATURES:,} signatures")
        for signature in self.signatures:
            parse_signature(signature)
        if self.proof and not self.ranges:
            raise UsageError("proof comes from whole blocks, so it needs a range")
        if self.witnesses is not None and self.witnesses < 1:
            raise UsageError("the number of witnesses must be 1 or more")
        if self.witnesses_wanted > 1 and not self.ranges:
            raise UsageError("a cross-check compares blocks, so it needs a range")
        if self.witnesses_wanted > 1 and self.by_history:
            raise UsageError("a cross-check of an account scope reads whole blocks: ask for proof")

    def slots(self, network: str, tip: Callable[[], int]) -> list[SlotRange]:
        return union(parse_range(text, network, tip) for text in self.ranges)

    def routed(self, endpoints: Sequence[Endpoint]) -> list[Endpoint]:
        """The endpoints that it names, with the priorities that its route gives them."""
        known = {it.id: it for it in sorted(endpoints, key=lambda it: it.priority)}
        if unknown := [it for it in self.endpoints if it not in known]:
            name = "given as a URL" if "/" in unknown[0] else repr(unknown[0][:100])
            raise UsageError(f"the endpoint {name} is none of these ids: {', '.join(known)}")
        chosen = [known[it] for it in dict.fromkeys(self.endpoints or known)]
        if self.witnesses_wanted > len(chosen):
            raise UsageError(
                f"{self.witnesses_wanted} witnesses need as many endpoints, not {len(chosen)}"
            )
        if self.route is None:
            return chosen
        return [
            replace(it, priority=rank if self.route == "failover" else 0)
            for rank, it in enumerate(chosen)
        ]

    def pinned(self, network: str, tip: int) -> "Request":
        """With nothing left that depends on the tip, so that resuming it means the same slots."""
        ranges = self.slots(network, lambda: tip)
        bounds = [slot or 0 for it in self.addresses for slot in (it.min_slot, it.max_slot)]
        if (last := max([0, *bounds, *(it.last for it in ranges)])) > tip:
            raise UsageError(
                f"slot {last} is in the future: the endpoints' finalized tip is slot {tip}"
            )
        addresses = [
            replace(it, max_slot=tip) if it.max_slot is None else it for it in self.addresses
        ]
        return replace(self, ranges=list(map(str, ranges)), addresses=addresses)
