"""Ready-made changes to a block, for `provider.rewrite` and `chain.edit`.

Any function that changes a `getBlock` result in place will do. `where` picks the transactions.
"""

from collections.abc import Callable
from zlib import crc32

from ksp_pipeline.simulator.ledger import Change
from ksp_pipeline.simulator.shapes import Json, signature

Where = Callable[[Json], bool] | None

#: A node that did not record one of these leaves it out; any other field is null.
OMITTED_FIELDS = {"costUnits", "computeUnitsConsumed", "returnData", "loadedAddresses"}


def signed(*signatures: str) -> Where:
    return lambda transaction: signature(transaction) in signatures


def one_in(count: int) -> Where:
    """The same transactions every time."""
    return lambda transaction: crc32(transaction["transaction"][0].encode()) % count == 0


def each(change: Change, where: Where = None) -> Change:
    """Turn a change to a transaction into a change to a block."""

    def rewrite(block: Json) -> None:
        for transaction in filter(where, block["transactions"]):
            change(transaction)

    return rewrite


def log_limit(limit: int, where: Where = None) -> Change:
    """Agave's log collector: the marker stands for the first dropped line; shorter ones go on."""

    def change(transaction: Json) -> None:
        meta = transaction["meta"]
        if not meta or meta["logMessages"] is None:
            return
        kept, used, marked = [], 0, False
        for line in meta["logMessages"]:
            size = len(line.encode())
            if used + size < limit:
                kept.append(line)
                used += size
            elif not marked:
                kept.append("Log truncated")
                marked = True
        meta["logMessages"] = kept

    return each(change, where)


def unrecorded(*fields: str, where: Where = None) -> Change:
    """Lose `blockTime`, `meta`, or fields of meta such as `logMessages` and `costUnits`."""

    def change(transaction: Json) -> None:
        for name in fields:
            if name == "meta":
                transaction["meta"] = None
                transaction.pop("version", None)
            elif name in (transaction["meta"] or ()):
                transaction["meta"][name] = None
                if name in OMITTED_FIELDS:
                    del transaction["meta"][name]

    def rewrite(block: Json) -> None:
        if "blockTime" in fields:
            block["blockTime"] = None
        each(change, where)(block)

    return rewrite


def changed_fee(by: int = 1, where: Where = None) -> Change:
    def change(transaction: Json) -> None:
        transaction["meta"]["fee"] += by

    return each(change, where)


def too_few_transactions(missing: int = 1, at: int | None = None) -> Change:
    """Lose transactions from index `at`, or from the end. gRPC still tells the true count."""

    def rewrite(block: Json) -> None:
        start = max(len(block["transactions"]) - missing, 0) if at is None else at
        del block["transactions"][start : start + missing]

    return rewrite


def future_version(version: int = 2, index: int = 0) -> Change:
    """One transaction that no client declares: -32015, or over gRPC a field unknown to it."""
    return lambda block: block["transactions"][index].update(version=version)
