"""The comparison of two variants: a classification, and the differences by JSON path."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import msgspec

from ksp_pipeline.errors import BadData, DecisionRefused
from ksp_pipeline.raw.canonical import OMITTED, Content, RawTransaction, canonicalize
from ksp_pipeline.raw.delivery import Block
from ksp_pipeline.raw.jsontext import decode, loads
from ksp_pipeline.raw.rules import RULES, Relation, Rule

Path = tuple[str | int, ...]


class Difference(msgspec.Struct, gc=False):
    steps: Path
    field: str
    """The path without its list positions, such as `meta.rewards[].lamports`."""
    relation: Relation
    held: Any
    """`OMITTED` where the key is absent."""
    incoming: Any

    @property
    def path(self) -> str:
        steps = (f"[{it}]" if isinstance(it, int) else f".{_name(it)}" for it in self.steps)
        return "".join(steps).removeprefix(".")


class Comparison(msgspec.Struct):
    relation: Relation
    differences: list[Difference]


class _Fields(msgspec.Struct):
    meta: dict[str, msgspec.Raw] | msgspec.UnsetType | None = OMITTED
    version: Any = OMITTED
    transactionIndex: Any = OMITTED


_FIELDS = msgspec.json.Decoder(_Fields)
_FIRST_LONG_FIELD = b',"innerInstructions":'
# To Python 1, 1.0 and true are equal, also inside a list or an object. Printed, they are not.
_print = msgspec.json.Encoder().encode


def compare(held: Content, incoming: Content, slots: tuple[int, int] = (0, 0)) -> Comparison:
    found: list[Difference] = []
    if slots[0] != slots[1]:
        found.append(Difference(("slot",), "slot", Relation.CONFLICT, *slots))
    if held.wire != incoming.wire:
        wires = (loads(it.payload)["transaction"] for it in (held, incoming))
        found.append(Difference(("transaction",), "transaction", Relation.CONFLICT, *wires))
    if held.rest != incoming.rest:
        _compare_rest(held, incoming, found)
    return _classified(found)


def compare_blocks(held: Block, incoming: Block) -> Comparison:
    """A missing time or height is no difference: it is filled in."""
    ours, theirs = _block_fields(held), _block_fields(incoming)
    return _classified(
        [
            Difference(("block", name), f"block.{name}", Relation.CONFLICT, value, theirs[name])
            for name, value in ours.items()
            if value != theirs[name] and None not in (value, theirs[name])
        ]
    )


def merge(variants: Sequence[tuple[int, Content]]) -> RawTransaction:
    """The fullest value of every field. Of two logs that cannot be ranked, the earlier stays."""
    for position, (slot, content) in enumerate(variants):
        for other_slot, other in variants[:position]:
            _refuse_contradiction(compare(other, content, (other_slot, slot)))
    merged = loads(variants[0][1].payload)
    for _, content in variants[1:]:
        for difference in compare(canonicalize(merged), content).differences:
            if difference.relation is Relation.MORE:
                holder = merged
                for step in difference.steps[:-1]:
                    holder = holder[step]
                holder[difference.steps[-1]] = difference.incoming
    return canonicalize(merged)


def field_name(text: str) -> str:
    """A field as a user may type it: `fee` is `meta.fee`, and list positions are dropped."""
    name = re.sub(r"\[\d*\]", "[]", text.strip().removeprefix("$."))
    tops = ("meta", "block", "slot", "transaction", "transactionIndex", "version")
    return name if name.split(".")[0] in tops else f"meta.{name}"


def _refuse_contradiction(comparison: Comparison) -> None:
    for difference in comparison.differences:
        if difference.relation is Relation.CONFLICT:
            raise DecisionRefused(
                f"cannot merge: the variants contradict each other on {difference.path}"
            )


def _classified(differences: list[Difference]) -> Comparison:
    if len(differences) == 1:
        return Comparison(differences[0].relation, differences)
    relations = {difference.relation for difference in differences} or {Relation.EXACT}
    if Relation.CONFLICT in relations:
        return Comparison(Relation.CONFLICT, differences)
    return Comparison(
        relations.pop() if len(relations) == 1 else Relation.INCOMPARABLE, differences
    )


def _block_fields(block: Block) -> dict[str, Any]:
    signatures = f"{block.transaction_count} with digest {block.signatures_digest.hex()}"
    return {**msgspec.to_builtins(block.header), "signatures": signatures}


def _compare_rest(held: Content, incoming: Content, found: list[Difference]) -> None:
    """Canonical bytes are equal where values are, so only the fields that differ are parsed."""
    ours, theirs = _split(held.document, incoming.document)
    if not (ours.meta and theirs.meta):
        _in_objects(loads(held.document), loads(incoming.document), (), "", found)
        return
    _in_objects(*_differing(ours.meta, theirs.meta), ("meta",), "meta", found)
    ours.meta = theirs.meta = None
    if ours != theirs:
        _in_objects(msgspec.structs.asdict(ours), msgspec.structs.asdict(theirs), (), "", found)


def _split(held: bytes, incoming: bytes) -> tuple[_Fields, _Fields]:
    """Nodes differ most on the short fields that sort first. Then the rest is not even scanned."""
    tail = memoryview(held)[held.find(_FIRST_LONG_FIELD) :]
    if len(tail) > 1 and incoming.endswith(tail):
        try:
            ours = decode(held[: -len(tail)] + b"}}", _FIELDS)
            return ours, decode(incoming[: -len(tail)] + b"}}", _FIELDS)
        except BadData:
            pass  # That key was one inside another field.
    return decode(held, _FIELDS), decode(incoming, _FIELDS)


def _differing(
    held: dict[str, msgspec.Raw], incoming: dict[str, msgspec.Raw]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each meta, cut down to the fields in which they differ."""
    ours, theirs = {}, {}
    for key in held | incoming:
        if held.get(key) != incoming.get(key):
            # The rule for returnData reads the logs.
            for name in (key, "logMessages") if key == "returnData" else (key,):
                if name in held:
                    ours[name] = loads(held[name])
                if name in incoming:
                    theirs[name] = loads(incoming[name])
    return ours, theirs


def _in_objects(
    held: dict[str, Any], incoming: dict[str, Any], steps: Path, field: str, found: list[Difference]
) -> None:
    # Canonical objects are in order already.
    for key in held if held.keys() >= incoming.keys() else sorted(held | incoming):
        ours, theirs = held.get(key, OMITTED), incoming.get(key, OMITTED)
        if ours is theirs:
            continue
        if ours == theirs and (type(ours) is str or _print(ours) == _print(theirs)):
            continue
        name, rule = _child(field, key)
        if rule and (relation := rule(ours, theirs, held, incoming)):
            found.append(Difference((*steps, key), name, relation, ours, theirs))
        else:
            _in_values(ours, theirs, (*steps, key), name, found)


def _in_values(held: Any, incoming: Any, steps: Path, field: str, found: list[Difference]) -> None:
    """They differ, and no rule explains it."""
    kind = type(held) if type(held) is type(incoming) else None
    if kind is dict:
        _in_objects(held, incoming, steps, field, found)
    elif kind is list and len(held) == len(incoming):
        field += "[]"
        for at, ours in enumerate(held):
            theirs = incoming[at]
            if ours != theirs or (ours is not theirs and _print(ours) != _print(theirs)):
                inside = _in_objects if type(ours) is type(theirs) is dict else _in_values
                inside(ours, theirs, (*steps, at), field, found)
    else:
        found.append(Difference(steps, field, Relation.CONFLICT, held, incoming))


@lru_cache(maxsize=1024)
def _child(field: str, key: str) -> tuple[str, Rule | None]:
    """The field under a key, and its rule."""
    name = f"{field}.{_name(key)}".removeprefix(".")
    return name, RULES.get(name)


def _name(key: str) -> str:
    """A key is a provider's text: it must neither pass for another path nor reach a terminal."""
    return re.sub(r"[^A-Za-z0-9_]", lambda found: f"%{ord(found[0]):02X}", key[:80]) or "%"
