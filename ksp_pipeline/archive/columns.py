"""Transactions as typed Arrow columns, beside their canonical bytes."""

import json
from collections.abc import Iterator
from itertools import chain
from operator import attrgetter
from struct import iter_unpack
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from solders.pubkey import Pubkey

from ksp_pipeline.archive.accounts import known_accounts
from ksp_pipeline.archive.meta import LightMeta, Record, read_checked_record, read_record
from ksp_pipeline.archive.selection import Selection, in_threads
from ksp_pipeline.raw.canonical import Content, payload
from ksp_pipeline.raw.wire import KEY_SIZE, is_vote, signature_text
from ksp_pipeline.store.pages import Holes, NumberedSlot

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
_NO_META = LightMeta()
# Few enough for their parsed objects to stay in the CPU's cache.
_BATCH_ROWS = 1024
_TOKEN_LIST = pa.list_(
    pa.struct(
        {
            "accountIndex": pa.uint8(),
            **dict.fromkeys(("mint", "owner", "programId"), pa.string()),
            "uiTokenAmount": pa.struct({"amount": pa.string(), "decimals": pa.uint8()}),
        }
    )
)
# Each column that Arrow parses, with its field of LightMeta and the type of that field's JSON.
_LISTS = {
    "logs": ("log_messages", _TYPES["logs"]),
    "pre_balances": ("pre_balances", _TYPES["pre_balances"]),
    "post_balances": ("post_balances", _TYPES["post_balances"]),
    "pre_token_balances": ("pre_token_balances", _TOKEN_LIST),
    "post_token_balances": ("post_token_balances", _TOKEN_LIST),
}
_LISTS_JSON = pyarrow.json.ParseOptions(
    pa.schema({name: type_ for name, (_, type_) in _LISTS.items()}),
    unexpected_field_behavior="ignore",
)


def tables(selections: Iterator[Selection]) -> Iterator[tuple[Holes, pa.Table]]:
    """One for each, in order."""
    return in_threads(_table, selections)


def _table(selection: Selection) -> tuple[Holes, pa.Table]:
    rows = [(it, content) for it in selection.stored for content in it.contents]
    batches = [_batch(rows[at : at + _BATCH_ROWS]) for at in range(0, len(rows), _BATCH_ROWS)]
    return selection.holes, pa.Table.from_batches(batches, SCHEMA)


def _batch(rows: list[tuple[NumberedSlot, Content]]) -> pa.RecordBatch:
    contents = [content for _, content in rows]
    try:
        return _columns(rows, contents, list(map(read_record, contents)))
    except pa.ArrowInvalid:
        return _columns(rows, contents, list(map(read_checked_record, contents)))


def _columns(
    rows: list[tuple[NumberedSlot, Content]],
    contents: list[Content],
    records: list[Record[LightMeta]],
) -> pa.RecordBatch:
    metas = [record.meta or _NO_META for record in records]
    known = [
        known_accounts(content.wire, meta.loaded_addresses)
        for content, meta in zip(contents, metas, strict=True)
    ]
    values: dict[str, Any] = {
        "signature": [signature_text(it.signature) for it in contents],
        "slot": [it.slot for it, _ in rows],
        "index": [it.transaction_index for it in records],
        "block_time": [it.block_time and it.block_time * 1000 for it, _ in rows],
        "version": [None if it.version is None else str(it.version) for it in records],
        "vote": [is_vote(it.wire) for it in contents],
        "accounts": _accounts(known),
        "accounts_complete": [complete for _, _, complete in known],
        **_lists(metas),
        "unread": [it.unread or () for it in records],
        "payload": [payload(it.wire, it.rest) for it in contents],
        **{name: list(map(attrgetter(field), metas)) for name, field in _FROM_META.items()},
    }
    columns = [
        pa.array(column, type_) if isinstance(column := values[name], list) else column
        for name, type_ in _TYPES.items()
    ]
    return pa.RecordBatch.from_arrays(columns, schema=SCHEMA)


def _accounts(known: list[tuple[bytes, list[str], bool]]) -> pa.Array:
    """Each distinct key is put in base58 once."""
    joined = b"".join([keys for keys, _, _ in known])
    static = pa.Array.from_buffers(
        pa.binary(KEY_SIZE), len(joined) // KEY_SIZE, [None, pa.py_buffer(joined)]
    ).dictionary_encode()
    distinct = static.dictionary.buffers()[1][: KEY_SIZE * len(static.dictionary)]
    names = [str(Pubkey(key)) for (key,) in iter_unpack(f"{KEY_SIZE}s", distinct)]
    loaded = list(chain.from_iterable(addresses for _, addresses, _ in known))
    texts = pa.concat_arrays(
        [pa.array(names, pa.string()).take(static.indices), pa.array(loaded, pa.string())]
    )
    # Static keys lie in the first part of `texts`, and loaded addresses in the second.
    sizes = np.array([(len(keys) // KEY_SIZE, len(more)) for keys, more, _ in known], np.int32)
    is_loaded = np.repeat(np.tile([False, True], len(known)), sizes.ravel())
    order = np.where(is_loaded, is_loaded.cumsum() + len(static), (~is_loaded).cumsum()) - 1
    offsets = np.concatenate([[0], sizes.ravel().cumsum()[1::2]])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), texts.take(order))


def _lists(metas: list[LightMeta]) -> dict[str, pa.Array]:
    """Arrow parses them without the GIL. Any odd one raises ArrowInvalid."""
    line: list[Any] = [part for name in _LISTS for part in (f',"{name}":'.encode(), None)]
    line = [b"{" + line[0][1:], *line[1:], b"}\n"]
    parts = line * len(metas)
    for number, (field, _) in enumerate(_LISTS.values()):
        parts[2 * number + 1 :: len(line)] = map(attrgetter(field), metas)
    lines = b"".join(parts)
    reading = pyarrow.json.ReadOptions(use_threads=False, block_size=len(lines))
    table = pyarrow.json.read_json(pa.BufferReader(lines), reading, _LISTS_JSON)
    columns = {name: table[name].chunk(0) for name in _LISTS}
    if any(lists.values.null_count for lists in columns.values()):
        raise pa.ArrowInvalid
    return {
        name: _token_balances(lists) if lists.type == _TOKEN_LIST else lists
        for name, lists in columns.items()
    }


def _token_balances(lists: pa.Array) -> pa.Array:
    index, mint, owner, program, token = lists.values.flatten()
    amount, decimals = token.flatten()
    lacking = any(it.null_count for it in (index, mint, amount, decimals))
    if lacking or pc.ascii_is_decimal(amount).false_count:
        raise pa.ArrowInvalid
    fields = [index, mint, owner, program, amount.cast(pa.uint64()), decimals]
    balances = pa.StructArray.from_arrays(fields, fields=list(_TOKEN_BALANCE))
    return pa.ListArray.from_arrays(lists.offsets, balances, mask=lists.is_null())
