"""Builds the plain SQL tables of accounts, instructions, logs and token balances."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from solders.transaction import VersionedTransaction

from ksp_pipeline.archive.building import Built, Piece, build
from ksp_pipeline.archive.meta import FullMeta, read_full_record
from ksp_pipeline.archive.selection import select
from ksp_pipeline.raw.base58 import from_base58
from ksp_pipeline.raw.canonical import Content
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.store.facade import Store

_Rows = dict[str, list[tuple[Any, ...]]]
_LONGEST_ADDRESS = 44
_LISTED_FIELDS = {
    "innerInstructions": "inner_instructions",
    "logMessages": "log_messages",
    "preBalances": "pre_balances",
    "postBalances": "post_balances",
    "preTokenBalances": "pre_token_balances",
    "postTokenBalances": "post_token_balances",
}


def build_tables(store: Store, scope: Scope, slots: SlotRange | None = None) -> Built:
    """Of these slots, or of all that is stored. They hold one scope, until they are dropped."""

    def pieces(todo: list[SlotRange]) -> Iterator[Piece]:
        for run in todo:
            for page in select(store, run, scope):
                rows: _Rows = defaultdict(list)
                for slot, _, contents, numbers in page.stored:
                    for content, number in zip(contents, numbers, strict=True):
                        _add(rows, (slot, number), content)
                yield Piece(page.slots, page.sequence, page.holes.short, page.transactions, rows)

    return build(store, "tables", scope, slots, pieces, scope)


def _add(rows: _Rows, place: tuple[int, int], content: Content) -> None:
    record = read_full_record(content)
    meta, unread = record.meta or FullMeta(), list(record.unread or ())
    unrecorded = [
        key
        for key, name in _LISTED_FIELDS.items()
        if getattr(meta, name) is None and key not in unread
    ]

    def add(table: str, source: str, made: Iterator[tuple[Any, ...]]) -> None:
        try:
            rows[table] += [place + row for row in made]
        except ValueError:
            unread.append(source)

    accounts: list[str] = []
    complete = False
    try:
        message = VersionedTransaction.from_bytes(content.wire).message
    except ValueError:
        unread.append("transaction")
    else:
        loaded = meta.loaded_addresses
        writable, readonly = (loaded.writable, loaded.readonly) if loaded else ([], [])
        if not all(map(_fits, writable + readonly)):
            unread.append("loadedAddresses")
            writable = readonly = []
        lookups = getattr(message, "address_table_lookups", ())
        complete = (len(writable), len(readonly)) == (
            sum(len(it.writable_indexes) for it in lookups),
            sum(len(it.readonly_indexes) for it in lookups),
        )
        accounts = [*map(str, message.account_keys), *writable, *readonly]
        add("plain_account", "transaction", _accounts(message, accounts, len(writable), meta))
        add("plain_instruction", "transaction", _instructions(message, accounts))
    add("plain_instruction", "innerInstructions", _inner_instructions(meta, accounts))
    add("plain_log", "logMessages", _logs(meta))
    for moment in ("pre", "post"):
        add("plain_token_balance", f"{moment}TokenBalances", _tokens(meta, moment, accounts))
    identity = record.transaction_index, signature_text(content.signature)
    rows["plain_transaction"].append(
        (*place, *identity, meta.success, meta.error, complete, unrecorded, unread)
    )


def _accounts(
    message: Any, accounts: list[str], loaded_writable: int, meta: FullMeta
) -> Iterator[tuple[Any, ...]]:
    header, static = message.header, len(message.account_keys)
    signers = header.num_required_signatures
    writable_signers = signers - header.num_readonly_signed_accounts
    writable_others = static - header.num_readonly_unsigned_accounts
    pre, post = meta.pre_balances or (), meta.post_balances or ()
    for at, account in enumerate(accounts):
        writable = (
            at < writable_signers
            or signers <= at < writable_others
            or static <= at < static + loaded_writable
        )
        yield at, account, at < signers, writable, at >= static, _at(pre, at), _at(post, at)


def _instructions(message: Any, accounts: list[str]) -> Iterator[tuple[Any, ...]]:
    for at, it in enumerate(message.instructions):
        named = [_at(accounts, index) for index in it.accounts]
        yield at, None, 1, _at(accounts, it.program_id_index), named, it.data


def _inner_instructions(meta: FullMeta, accounts: list[str]) -> Iterator[tuple[Any, ...]]:
    for group in meta.inner_instructions or ():
        for at, it in enumerate(group.instructions):
            program = _at(accounts, it.program_id_index)
            named = [_at(accounts, index) for index in it.accounts]
            yield group.index, at, it.stack_height, program, named, from_base58(it.data)


def _logs(meta: FullMeta) -> Iterator[tuple[Any, ...]]:
    for at, line in enumerate(meta.log_messages or ()):
        yield (
            (at, line.replace("\0", "\ufffd"), line.encode()) if "\0" in line else (at, line, None)
        )


def _tokens(meta: FullMeta, moment: str, accounts: list[str]) -> Iterator[tuple[Any, ...]]:
    for it in getattr(meta, f"{moment}_token_balances") or ():
        names, token = (it.mint, it.owner, it.program_id), it.ui_token_amount
        if not all(map(_fits, filter(None, names))):
            raise ValueError
        account = _at(accounts, it.account_index)
        yield moment, it.account_index, account, *names, int(token.amount), token.decimals


def _at(items: Sequence[Any], position: int) -> Any:
    return items[position] if position < len(items) else None


def _fits(address: str) -> bool:
    """Whether an indexed text column can hold it."""
    return len(address) <= _LONGEST_ADDRESS and "\0" not in address
