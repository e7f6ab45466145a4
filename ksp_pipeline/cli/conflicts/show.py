"""One case: its variants, who sent them, and how they differ."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from ksp_pipeline.cli.conflicts.arguments import Target, open_store
from ksp_pipeline.cli.conflicts.listing import plain_case, plain_entry, say_history
from ksp_pipeline.cli.options import Json, Network
from ksp_pipeline.cli.output import count, say, say_json

if TYPE_CHECKING:
    from ksp_pipeline.raw.comparison import Difference
    from ksp_pipeline.store.details import Detail

_MOST_LINES = 40
_WIDEST = 200


def show(target: Target, json: Json = False, network: Network = None) -> None:
    """Show a transaction's or a block's variants, their differences and its history."""
    from ksp_pipeline.store.subjects import parse_target, target_text

    subject = parse_target(target)
    with open_store(network) as store:
        detail = store.detail(subject)
    variants = _described(detail)
    if json:
        case = detail.case and plain_case(detail.case)
        history = list(map(plain_entry, detail.history))
        say_json(
            {"case": case, "revision": detail.revision, "variants": variants, "history": history}
        )
        return

    name = target_text(subject)
    say(f"{'Block' if isinstance(subject, int) else 'Transaction'} {name}")
    if detail.case:
        state = "Open" if detail.case.open else "Resolved"
        say(f"{state} case: {detail.case.classification} on {', '.join(detail.case.fields)}")
    else:
        say(f"No case, and {count(len(variants), 'variant')}.")
    for variant in variants:
        say("", *_variant_lines(variant))
    if detail.history:
        say("")
        say_history(detail.history, with_target=False)
    if detail.case and detail.case.open:
        options = f"--revision {detail.revision} --reason WHY"
        say("", "To decide:", f"  ksp conflicts keep {name} {options}")
        say(f"  ksp conflicts promote {name} HASH {options}")
        if detail.case.classification != "Conflict":
            say(f"  ksp conflicts merge {name} {options}")


def _described(detail: Detail) -> list[dict[str, Any]]:
    from ksp_pipeline.raw.wire import verifies

    described = detail.describe_variants()
    for plain, variant in zip(described, detail.variants, strict=True):
        if variant.wire:
            plain["signature_verifies"] = verifies(variant.wire)
        if not variant.canonical:
            comparison = detail.variants[0].compare(variant)
            plain["classification"] = comparison.relation.value
            plain["differences"] = list(map(_plain_difference, comparison.differences))
    return described


def _plain_difference(difference: Difference) -> dict[str, Any]:
    """A side that omits the field has no key."""
    from ksp_pipeline.raw.canonical import OMITTED

    sides = {"canonical": difference.held, "variant": difference.incoming}
    present = {side: value for side, value in sides.items() if value is not OMITTED}
    return {"path": difference.path, "classification": difference.relation.value, **present}


def _variant_lines(variant: dict[str, Any]) -> Iterator[str]:
    marks = ("canonical", "synthetic", "passed_over", "sidelined")
    facts = [mark.replace("_", " ") for mark in marks if variant[mark]] + [
        f"slot {variant['slot']}"
    ]
    if "signature_verifies" in variant:
        facts.append(
            "signature verifies" if variant["signature_verifies"] else "SIGNATURE DOES NOT VERIFY"
        )
    yield f"{variant['hash']}  {', '.join(facts)}"
    for parent in variant["parents"]:
        yield f"  merged from {parent}"
    for it in variant["observations"]:
        how = f"{it['protocol']} {it['method']}, {it['origin']}"
        yield f"  sent by {it['endpoint']} ({how}) at {it['received_at']:%Y-%m-%d %H:%M:%S%z}"
    if "differences" in variant:
        yield f"  {variant['classification']}, against the canonical (-):"
        lines = [line for it in variant["differences"] for line in _difference_lines(it)]
        yield from (
            f"    {line[:_WIDEST]}{'...' * (len(line) > _WIDEST)}" for line in lines[:_MOST_LINES]
        )
        if len(lines) > _MOST_LINES:
            yield f"    and {count(len(lines) - _MOST_LINES, 'more line')}: see --json"


def _difference_lines(difference: dict[str, Any]) -> Iterator[str]:
    from ksp_pipeline.raw.canonical import OMITTED
    from ksp_pipeline.raw.hunks import hunks

    yield difference["path"]
    for hunk in hunks(*(difference.get(side, OMITTED) for side in ("canonical", "variant"))):
        if not hunk.same:
            yield from (f"  - {line}" for line in hunk.held)
            yield from (f"  + {line}" for line in hunk.incoming)
