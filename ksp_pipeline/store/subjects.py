"""What a case can be about, as a write transaction holds it in memory: an identity or a block."""

import hashlib
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import msgspec

from ksp_pipeline.errors import NotFound, UsageError
from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.comparison import Comparison, compare, compare_blocks
from ksp_pipeline.raw.delivery import Block
from ksp_pipeline.raw.rules import Relation
from ksp_pipeline.raw.wire import parse_signature, signature_text

_MOST_FIELDS = 32


class _Standing(msgspec.Struct, eq=False, kw_only=True):
    slot: int
    canonical: bool = False
    passed_over: bool = False
    sidelined: bool = False
    saved: tuple[Any, ...] | None = None
    """What its row holds of the fields that can change; None without a row."""


class Variant(_Standing):
    number: int
    content: Content
    parents: list[bytes] | None = None
    known_hash: bytes | None = None

    @property
    def hash(self) -> bytes:
        self.known_hash = self.known_hash or self.content.hash
        return self.known_hash

    @property
    def wire(self) -> bytes:
        return self.content.wire

    def compare(self, incoming: "Variant") -> Comparison:
        return compare(self.content, incoming.content, (self.slot, incoming.slot))


class BlockVariant(_Standing):
    hash: bytes
    block: Block
    scopes: frozenset[str] = frozenset()
    wire: ClassVar[bytes] = b""
    """Nothing in a block is signed."""

    def compare(self, incoming: "BlockVariant") -> Comparison:
        return compare_blocks(self.block, incoming.block)


V = TypeVar("V", Variant, BlockVariant)
Target = bytes | int
"""A transaction's signature, or a block's slot."""


def parse_target(text: str) -> Target:
    slot = re.fullmatch(r"\s*([0-9]{1,18})\s*", text)
    return int(slot[1]) if slot else parse_signature(text)


def target_text(target: Target) -> str:
    return str(target) if isinstance(target, int) else signature_text(target)


def pick(variants: Sequence[V], hash_: str, slot: int | None = None) -> V:
    """The variant whose hash starts with these hexadecimal digits."""
    start = hash_.strip().lower()
    if not re.fullmatch(r"[0-9a-f]{6,64}", start):
        raise UsageError("a variant's hash is 6 to 64 hexadecimal digits")
    found = [it for it in variants if it.hash.hex().startswith(start) and slot in (None, it.slot)]
    if not found:
        raise NotFound(f"no variant has the hash {start}")
    if len(found) > 1:
        slots = ", ".join(str(it.slot) for it in found)
        raise UsageError(f"variants in slots {slots} have that hash: give all of it, and --slot")
    return found[0]


class Group(NamedTuple):
    id: int
    classification: str
    fields: tuple[str, ...]
    endpoints: tuple[str, ...]


@lru_cache(maxsize=1024)
def group_of(relation: Relation, fields: frozenset[str], endpoints: frozenset[str]) -> Group:
    names, senders = tuple(sorted(fields)[:_MOST_FIELDS]), tuple(sorted(endpoints))
    digest = hashlib.sha256("\n".join([relation, *names, "", *senders]).encode()).digest()
    return Group(int.from_bytes(digest[:8], signed=True), relation.value, names, senders)


class Case(NamedTuple):
    group_id: int
    revision: int
    open: bool
    held: bool


class Subject(msgspec.Struct, Generic[V], eq=False):
    key: int
    signature: bytes | None
    """None for a block, whose key is its slot."""
    variants: list[V] = []
    case: Case | None = None

    @property
    def canonical(self) -> V | None:
        for variant in self.variants:
            if variant.canonical:
                return variant
        return None

    def crown(self, chosen: V) -> None:
        for variant in self.variants:
            variant.canonical = variant is chosen
