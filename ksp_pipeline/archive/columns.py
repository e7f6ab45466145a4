"""Transactions as typed Arrow columns, beside their canonical bytes."""

import json
from collections.abc import Sequence
from itertools import accumulate, chain
from operator import attrgetter
from struct import iter_unpack
from typing import Any

import numpy as np
import pyarrow as pa
from solders.pubkey import Pubkey

from ksp_pipeline.archive.accounts import known_accounts
from ksp_pipeline.archive.meta import Meta, TokenBalance, read_record
from ksp_pipeline.raw.canonical import payload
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
_NO_META = Meta()


def record_batch(stored: Sequence[NumberedSlot]) -> pa.RecordBatch:
    contents = [content for it in stored for content in it.contents]
    records = list(map(read_record, contents))
    metas = [record.meta or _NO_META for record in records]
    known = [
        known_accounts(content.wire, meta.loaded_addresses)
        for content, meta in zip(contents, metas, strict=True)
    ]
    values: dict[str, Any] = {
        "signature": [signature_text(it.signature) for it in contents],
        "slot": [it.slot for it in stored for _ in it.contents],
        "index": [it.transaction_index for it in records],
        "block_time": [
            it.block_time and it.block_time * 1000 for it in stored for _ in it.contents
        ],
        "version": [None if it.version is None else str(it.version) for it in records],
        "vote": [is_vote(it.wire) for it in contents],
        "accounts": _accounts(known),
        "accounts_complete": [complete for _, _, complete in known],
        "pre_token_balances": _token_balances([it.pre_token_balances for it in metas]),
        "post_token_balances": _token_balances([it.post_token_balances for it in metas]),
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


def _token_balances(lists: list[list[TokenBalance] | None]) -> pa.Array:
    every = list(chain.from_iterable(filter(None, lists)))
    fields = (
        [it.account_index for it in every],
        [it.mint for it in every],
        [it.owner for it in every],
        [it.program_id for it in every],
        [int(it.ui_token_amount.amount) for it in every],
        [it.ui_token_amount.decimals for it in every],
    )
    arrays = [pa.array(it, field.type) for it, field in zip(fields, _TOKEN_BALANCE, strict=True)]
    offsets = [*accumulate([len(it) if it else 0 for it in lists], initial=0)]
    return pa.ListArray.from_arrays(
        pa.array(offsets, pa.int32()),
        pa.StructArray.from_arrays(arrays, fields=list(_TOKEN_BALANCE)),
        mask=pa.array([it is None for it in lists], pa.bool_()),
    )
