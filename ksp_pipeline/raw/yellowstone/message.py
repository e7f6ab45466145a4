"""A transaction's wire bytes, rebuilt from its protobuf fields."""

import struct

from ksp_pipeline.errors import BadData, Unconvertible
from ksp_pipeline.raw import wire
from ksp_pipeline.raw.yellowstone.storage_pb2 import Message, Transaction

# Compact-u16 counts. No transaction is longer than 4096 bytes, so none holds a larger count.
_COUNTS = [bytes([n] if n < 0x80 else [n & 0x7F | 0x80, n >> 7]) for n in range(4097)]
_BYTES = [bytes([n]) for n in range(256)]

# A V1 config field, its mask bits and its size, in wire order.
_CONFIG = (
    ("priority_fee", 0b00011, 8),
    ("compute_unit_limit", 0b00100, 4),
    ("loaded_accounts_data_size_limit", 0b01000, 4),
    ("heap_size", 0b10000, 4),
)


def rebuild(transaction: Transaction, signature: bytes) -> tuple[bytes, int | str]:
    """The wire bytes and the `version` of the transaction whose identity is `signature`."""
    message = transaction.message
    header = message.header
    signatures = transaction.signatures[:]
    keys = message.account_keys[:]
    blockhash = message.recent_blockhash
    signers = header.num_required_signatures
    if not 0 < len(signatures) == signers < 0x80 or signatures[0] != signature:
        raise BadData("a transaction's signatures do not match its header and identity")
    if {*map(len, signatures)} != {64} or {len(blockhash), *map(len, keys)} != {32}:
        raise BadData("a transaction has a signature, key or hash of the wrong length")
    lookups = message.address_table_lookups[:]
    is_v1 = message.HasField("config")
    is_v0 = message.versioned and not is_v1
    if lookups and not is_v0:
        raise BadData("a transaction has table lookups but is not version 0")

    try:
        counts = bytes(
            (signers, header.num_readonly_signed_accounts, header.num_readonly_unsigned_accounts)
        )
        if is_v1:
            return b"".join([b"\x81", counts, *_v1_body(message), *signatures]), 1
        instructions = message.instructions[:]
        parts = [_COUNTS[signers], *signatures, b"\x80" if is_v0 else b"", counts]
        parts += (_COUNTS[len(keys)], *keys, blockhash, _COUNTS[len(instructions)])
        for instruction in instructions:
            accounts, data = instruction.accounts, instruction.data
            program = _BYTES[instruction.program_id_index]
            parts += (program, _COUNTS[len(accounts)], accounts, _COUNTS[len(data)], data)
        if not is_v0:
            return b"".join(parts), "legacy"
        parts.append(_COUNTS[len(lookups)])
        for lookup in lookups:
            table = lookup.account_key
            if len(table) != 32:
                raise BadData("a lookup table's key has the wrong length")
            writable, readonly = lookup.writable_indexes, lookup.readonly_indexes
            parts += (table, _COUNTS[len(writable)], writable, _COUNTS[len(readonly)], readonly)
    except (IndexError, ValueError, struct.error):
        raise BadData("a transaction has a count or an index that is too large") from None

    rebuilt = b"".join(parts)
    # A server or relay that predates V1 drops `config`, and only the signature can tell.
    if not lookups and not wire.verifies(rebuilt):
        raise Unconvertible("a transaction does not verify as version 0 and may be version 1")
    return rebuilt, 0


def _v1_body(message: Message) -> list[bytes]:
    config, instructions, keys = message.config, message.instructions[:], message.account_keys[:]
    present = [field for field in _CONFIG if config.HasField(field[0])]
    return [
        sum(bits for _, bits, _ in present).to_bytes(4, "little"),
        message.recent_blockhash,
        bytes((len(instructions), len(keys))),
        *keys,
        *(getattr(config, name).to_bytes(size, "little") for name, _, size in present),
        *(
            struct.pack("<BBH", each.program_id_index, len(each.accounts), len(each.data))
            for each in instructions
        ),
        *(each.accounts + each.data for each in instructions),
    ]
