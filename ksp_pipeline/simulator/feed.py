"""What both kinds of stream share: following the tip, per-slot faults and transaction filters."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

from ksp_pipeline.simulator.faults import CutOff, Drop, Fault, Omit, Raw, Silence, Twice
from ksp_pipeline.simulator.node import Node
from ksp_pipeline.simulator.shapes import Json, account_keys, is_vote, meta, signature


class Feed:
    """One stream's place in the chain. After a stall it catches up; it never blocks its caller."""

    def __init__(self, node: Node, target: str) -> None:
        self.next_slot = node.tip + 1
        self._node = node
        self._target = target
        self._due: tuple[int, Fault | None, Callable[[], bool]] | None = None

    @property
    def silent(self) -> bool:
        return self._due is not None and isinstance(self._due[1], Silence) and self._due[2]()

    def poll(self) -> tuple[int, Fault | None] | None:
        """The slot to send now, and the fault to send it with."""
        if self._due is None:
            slot = next(self._node.chain.slots(self.next_slot, self._node.tip), None)
            if slot is None:
                return None
            self.next_slot = slot + 1
            self._due = (slot, *self._node.fault(self._target, subject=slot))
        slot, fault, holding = self._due
        if holding():
            return None
        self._due = None
        return slot, fault


def deliver(messages: list[bytes], fault: Fault | None) -> Iterator[bytes]:
    """A slot's messages as the fault leaves them. ConnectionResetError tells the caller to cut."""
    match fault:
        case Omit() | Drop():
            messages = []
        case Twice():
            messages = messages * 2
        case CutOff():
            messages = messages[: len(messages) // 2]
        case Raw(data):
            messages = [data]
    yield from messages
    if isinstance(fault, Drop | CutOff):
        raise ConnectionResetError


@dataclass(frozen=True)
class Filter:
    """For `vote` and `failed`, None takes both kinds, True only that kind, False none of it."""

    vote: bool | None = None
    failed: bool | None = None
    signature: str | None = None
    account_include: Collection[str] = ()
    account_exclude: Collection[str] = ()
    account_required: Collection[str] = ()

    def matches(self, transaction: Json) -> bool:
        if self.vote is not None and self.vote != is_vote(transaction):
            return False
        if self.failed is not None and self.failed != bool(meta(transaction).get("err")):
            return False
        if self.signature is not None and self.signature != signature(transaction):
            return False
        if not (self.account_include or self.account_exclude or self.account_required):
            return True
        keys = set(account_keys(transaction))
        return (
            (not self.account_include or not keys.isdisjoint(self.account_include))
            and keys.isdisjoint(self.account_exclude)
            and keys.issuperset(self.account_required)
        )
