"""The closing report on a range."""

from ksp_pipeline.cli.output import count
from ksp_pipeline.raw.slots import SlotRange, describe, subtract, total
from ksp_pipeline.store.coverage import Verdict

_MOST_SHOWN = 5


def verdict_lines(
    verdict: Verdict,
    causes: dict[int, str] | None = None,
    *,
    short: bool = False,
    unasked: list[SlotRange] | None = None,
) -> list[str]:
    """`causes` says why slots failed; only those that are still gaps are shown.

    `short` is for a range that lacks something else that was asked for, such as witnesses.
    `unasked` are the gaps that a repair would leave alone.
    """
    state = "INCOMPLETE" if verdict.gaps or short else "Complete"
    held = [count(verdict.blocks, "block"), count(verdict.skipped_slots, "skipped slot")]
    held = [] if verdict.attested and not verdict.blocks else held
    held.append(count(verdict.transactions, "transaction"))
    any_scope = " stored there in any scope" if verdict.scope.filtered else ""
    lines = [
        f"{state}: slots {verdict.slots}, scope {verdict.scope.id}: {', '.join(held)}{any_scope}."
    ]
    if verdict.blocks:
        lines.append(f"Blocks on a single witness: {verdict.single_witness_blocks:,}.")
    if verdict.attested:
        lines.append(f"Attested by address history, not proven: {describe(verdict.attested)}.")
    if verdict.pruned:
        lines.append(f"Pruned: {describe(verdict.pruned)}. `ksp restore` brings them back.")
    if gaps := subtract(verdict.gaps, unasked or []):
        slots = count(total(gaps), "slot")
        lines.append(f"Gaps ({slots}): {describe(gaps)}. `ksp repair` tries them again.")
    if unasked:
        lines.append(f"Never asked for in this scope: {describe(unasked)}. See `ksp backfill`.")
    explained = {
        cause: slot
        for slot, cause in sorted((causes or {}).items(), reverse=True)
        if any(slot in gap.slots for gap in verdict.gaps)
        or (verdict.gaps and slot > verdict.slots.last)
    }
    lines += [f"  slot {slot}: {cause}" for cause, slot in explained.items()][:_MOST_SHOWN]
    lines += [
        f"  slot {slot}: endpoints disagree about the block: see `ksp conflicts show {slot}`"
        for slot in verdict.disputed_slots[:_MOST_SHOWN]
    ]
    for it in verdict.chain_breaks[:_MOST_SHOWN]:
        remedy = (
            "an exception is recorded"
            if it.excepted
            else f"`ksp conflicts except {it.slot}` accepts it"
        )
        lines.append(
            f"  slot {it.slot}: the chain breaks, as {it.cause} ({it.parent_slot}); {remedy}"
        )
    if verdict.open_cases:
        lines.append(f"Open cases: {verdict.open_cases:,}. See `ksp conflicts list`.")
    return lines
