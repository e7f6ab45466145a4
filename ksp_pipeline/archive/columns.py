"""Transactions as typed Arrow columns, beside their canonical bytes."""

import json
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import accumulate, chain, starmap
from operator import attrgetter
from struct import iter_unpack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from solders.pubkey import Pubkey

from ksp_pipeline.archive.accounts import known_accounts
from ksp_pipeline.archive.meta import (
    ColumnsMeta,
    Record,
    TokenBalance,
    read_checked_record,
    read_columns_record,
    read_record,
)
from ksp_pipeline.archive.selection import Selection
from ksp_pipeline.raw.canonical import Content, payload_parts
from ksp_pipeline.raw.wire import KEY_SIZE, is_vote, signature_text
from ksp_pipeline.store.pages import NumberedSlot

_TOKEN_BALANCE = pa.struct(
    [
        ("account_index", pa.uint8()),
        ("mint", pa.string()),
        ("owner", pa.string()),
        ("program_id", pa.string()),
        ("amount", pa.uint64()),
        ("decimals", pa.uint8()),
    ]
)
_TYPES = {
    "signature": pa.string(),
    "slot": pa.uint64(),
    "index": pa.uint32(),
    # Parquet has no timestamp in seconds.
    "block_time": pa.timestamp("ms", "UTC"),
    "version": pa.string(),
    "vote": pa.bool_(),
    "success": pa.bool_(),
    "error": pa.string(),
    "fee": pa.uint64(),
    "compute_units": pa.uint64(),
    "cost_units": pa.uint64(),
    "accounts": pa.list_(pa.string()),
    "accounts_complete": pa.bool_(),
    "logs": pa.list_(pa.string()),
    "pre_balances": pa.list_(pa.uint64()),
    "post_balances": pa.list_(pa.uint64()),
    "pre_token_balances": pa.list_(_TOKEN_BALANCE),
    "post_token_balances": pa.list_(_TOKEN_BALANCE),
    "unread": pa.list_(pa.string()),
    "payload": pa.large_binary(),
}
_FROM_META = {
    "success": "success",
    "error": "error",
    "fee": "fee",
    "compute_units": "compute_units_consumed",
    "cost_units": "cost_units",
    "logs": "log_messages",
    "pre_balances": "pre_balances",
    "post_balances": "post_balances",
}
# Untold, pandas reads an integer column that holds a null as doubles, and rounds it.
_PANDAS = {
    "index_columns": [],
    "columns": [
        {"name": name, "field_name": name, "pandas_type": "uint64", "numpy_type": "UInt64"}
        | {"metadata": None}
        for name in ("fee", "compute_units", "cost_units")
    ],
}
SCHEMA = pa.schema(_TYPES, {"pandas": json.dumps(_PANDAS)})
_LONG_LISTS = {"logs", "pre_balances", "post_balances", "pre_token_balances", "post_token_balances"}
_NO_META = ColumnsMeta()
# Few enough for their parsed objects to stay in the CPU's cache.
_BATCH_ROWS = 1024


def batches(selection: Selection, schema: pa.Schema = SCHEMA) -> Iterator[pa.RecordBatch]:
    """Of some of SCHEMA's columns. Those left out cost nothing."""
    # Only reading every field shows which are unread.
    names = SCHEMA.names if "unread" in schema.names else schema.names
    read = read_record if _LONG_LISTS.isdisjoint(names) else read_columns_record
    rows = [(it, content) for it in selection.stored for content in it.contents]
    for at in range(0, len(rows), _BATCH_ROWS):
        try:
            columns = _columns(rows[at : at + _BATCH_ROWS], names, read)
        except (pa.ArrowInvalid, OverflowError):
            columns = _columns(rows[at : at + _BATCH_ROWS], names, read_checked_record)
        yield pa.RecordBatch.from_arrays([columns[name] for name in schema.names], schema=schema)


def _columns(
    rows: list[tuple[NumberedSlot, Content]],
    names: list[str],
    read: Callable[[Content], Record[Any]],
) -> dict[str, pa.Array]:
    contents = [content for _, content in rows]
    records = list(map(read, contents))
    metas = [record.meta or _NO_META for record in records]

    @cache
    def known() -> list[tuple[bytes, list[str], bool]]:
        pairs = zip(contents, metas, strict=True)
        return [known_accounts(content.wire, meta.loaded_addresses) for content, meta in pairs]

    def field(name: str) -> list[Any]:
        return list(map(attrgetter(name), metas))

    makers: dict[str, Callable[[], Any]] = {
        "signature": lambda: [signature_text(it.signature) for it in contents],
        "slot": lambda: [it.slot for it, _ in rows],
        "index": lambda: [it.transaction_index for it in records],
        "block_time": lambda: [it.block_time and it.block_time * 1000 for it, _ in rows],
        "version": lambda: [None if it.version is None else str(it.version) for it in records],
        "vote": lambda: [is_vote(it.wire) for it in contents],
        "accounts": lambda: _accounts(known()),
        "accounts_complete": lambda: [complete for _, _, complete in known()],
        "pre_token_balances": lambda: _token_balances(field("pre_token_balances")),
        "post_token_balances": lambda: _token_balances(field("post_token_balances")),
        "unread": lambda: [it.unread or () for it in records],
        "payload": lambda: _payloads(contents),
        **{name: partial(field, source) for name, source in _FROM_META.items()},
    }
    return {
        name: pa.array(made, _TYPES[name]) if isinstance(made := makers[name](), list) else made
        for name in names
    }


def _payloads(contents: list[Content]) -> pa.Array:
    parts = payload_parts(contents)
    ends = np.fromiter(map(len, parts), np.int64).reshape(len(contents), -1).sum(1).cumsum()
    buffers = [None, pa.py_buffer(np.append(0, ends)), pa.py_buffer(b"".join(parts))]
    return pa.Array.from_buffers(_TYPES["payload"], len(contents), buffers)


def _accounts(known: list[tuple[bytes, list[str], bool]]) -> pa.Array:
    """Each distinct key is put in base58 once."""
    joined = b"".join([keys for keys, _, _ in known])
    static = pa.Array.from_buffers(
        pa.binary(KEY_SIZE), len(joined) // KEY_SIZE, [None, pa.py_buffer(joined)]
    ).dictionary_encode()
    distinct = static.dictionary.buffers()[1][: KEY_SIZE * len(static.dictionary)]
    texts = [*map(str, starmap(Pubkey, iter_unpack(f"{KEY_SIZE}s", distinct)))]
    for _, addresses, _ in known:
        texts += addresses
    # The distinct keys lie in the first part of `texts`, and loaded addresses in the second.
    sizes = np.array([[len(it[0]) // KEY_SIZE for it in known], [len(it[1]) for it in known]]).T
    is_loaded = np.repeat(np.tile([False, True], len(known)), sizes.ravel())
    order = is_loaded.cumsum() + (len(static.dictionary) - 1)
    order[~is_loaded] = static.indices
    offsets = pa.array(np.append(0, sizes.sum(1).cumsum()), pa.int32())
    return pa.ListArray.from_arrays(offsets, pa.array(texts, pa.string()).take(order))


def _token_balances(lists: list[list[TokenBalance] | None]) -> pa.Array:
    flat = list(chain.from_iterable(filter(None, lists)))
    tokens = [it.ui_token_amount for it in flat]
    amounts = pa.array([it.amount for it in tokens], pa.string())
    if pc.ascii_is_decimal(amounts).false_count:
        raise pa.ArrowInvalid
    arrays = [
        pa.array([it.account_index for it in flat], pa.uint8()),
        pa.array([it.mint for it in flat], pa.string()),
        pa.array([it.owner for it in flat], pa.string()),
        pa.array([it.program_id for it in flat], pa.string()),
        amounts.cast(pa.uint64()),
        pa.array([it.decimals for it in tokens], pa.uint8()),
    ]
    return pa.ListArray.from_arrays(
        pa.array([*accumulate([len(it or ()) for it in lists], initial=0)], pa.int32()),
        pa.StructArray.from_arrays(arrays, fields=list(_TOKEN_BALANCE)),
        mask=pa.array([it is None for it in lists], pa.bool_()),
    )
