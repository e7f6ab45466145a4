"""The methods about slots and blocks."""

from typing import Any

import msgspec

from ksp_pipeline.desk.rpc import errors, params
from ksp_pipeline.desk.rpc.encoding import check_encoding, entry
from ksp_pipeline.desk.rpc.errors import RpcError
from ksp_pipeline.desk.rpc.node import Node
from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.delivery import digest_signatures
from ksp_pipeline.raw.results import SUMMARY_KEY, summary_of
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import MAX_SLOT, SlotRange
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.store.reads import StoredBlock
from ksp_pipeline.store.served import Hole, Lack

_EXTRAS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def get_slot(node: Node, given: params.OnlyContext) -> int:
    node.check_context(given.config or params.Context(), history=False)
    return node.store.served.bounds().tip


def get_first_available_block(node: Node, _: params.Params) -> int:
    return node.store.served.bounds().first_block


def get_blocks(node: Node, given: params.GetBlocks) -> list[int]:
    """An omission would read as a skip, so a range with a hole in it is an error."""
    last, config = given.last, given.config
    if isinstance(last, params.Context):
        last, config = None, last
    node.check_context(config or params.Context())
    bounds = node.store.served.bounds()
    last = bounds.tip if last is None else min(last, max(bounds.tip, bounds.last_asked))
    if last < given.first:
        return []
    if last - given.first > params.MAX_SLOT_RANGE:
        raise RpcError(errors.INVALID_PARAMS, f"Slot range too large; max {params.MAX_SLOT_RANGE}")
    blocks, hole = node.store.served.listing(SlotRange(given.first, last))
    if hole:
        raise _refusal(node, hole)
    return blocks


def get_block_time(node: Node, given: params.OneSlot) -> int | None:
    return _read(node, given.slot)[0].block.header.block_time


def get_block(node: Node, given: params.GetBlock) -> dict[str, Any]:
    config = given.config
    if not isinstance(config, params.BlockConfig):
        config = params.BlockConfig(encoding=config)
    node.check_context(config)
    details, rewards = config.transaction_details or "full", config.rewards is not False
    if details == "accounts":
        raise errors.invalid("details `accounts` are not served: ask for full, signatures or none")
    if details == "full":
        check_encoding(config)

    stored, contents = _read(node, given.slot, contents=details != "none")
    result: dict[str, Any] = _EXTRAS.decode(stored.block.extras)
    result |= msgspec.to_builtins(stored.block.header)
    if not rewards:
        result.pop("rewards", None)
    if details == "none":
        if ALL.id not in stored.scopes:
            result[SUMMARY_KEY] = summary_of(stored.block)
        return result
    _require_whole(stored, contents)
    if details == "signatures":
        result["signatures"] = [signature_text(it.signature) for it in contents]
    else:
        result["transactions"] = [
            msgspec.Raw(entry(it, config, in_block=True, rewards=rewards)) for it in contents
        ]
    return result


def _read(node: Node, slot: int, *, contents: bool = False) -> tuple[StoredBlock, list[Content]]:
    if slot > MAX_SLOT:
        raise errors.unavailable(Hole(slot, Lack.MISSING))
    hole, stored, held = node.store.served.slot(slot, contents=contents)
    if hole:
        raise _refusal(node, hole)
    if not stored:
        raise RpcError(
            errors.SKIPPED,
            f"Slot {slot} was skipped, or missing due to ledger jump to recent snapshot",
        )
    return stored, held


def _refusal(node: Node, hole: Hole) -> RpcError:
    first_block = node.store.served.bounds().first_block
    if hole.lack is Lack.PRUNED or (hole.lack is Lack.MISSING and hole.slot < first_block):
        return errors.cleaned_up(hole.slot, first_block)
    return errors.unavailable(hole)


def _require_whole(stored: StoredBlock, contents: list[Content]) -> None:
    slot, block, scopes = stored
    held = len(contents), digest_signatures([it.signature for it in contents])
    if held == (block.transaction_count, block.signatures_digest):
        return
    if ALL.id in scopes:
        raise RpcError(
            errors.INTERNAL,
            f"The transactions stored in slot {slot} are not its block's: see `ksp verify {slot}`",
        )
    raise RpcError(
        errors.NOT_WHOLE,
        f"Block status not yet available for slot {slot}: this archive holds "
        f"{len(contents)} of its {block.transaction_count} transactions",
    )
