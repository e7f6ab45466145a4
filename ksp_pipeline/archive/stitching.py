"""Joins small Parquet files into one, without decoding them, so that many processes can write it.

A row group's bytes do not depend on where they lie. Only the footer, a Thrift struct, holds
offsets, and pyarrow has no way to move them. Fields are named by their numbers in Parquet's format.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from thrift.protocol.TCompactProtocol import TCompactProtocol
from thrift.Thrift import TType
from thrift.transport.TTransport import TMemoryBuffer

_Struct = dict[int, tuple[int, Any]]
"""Each field's type and value. A list is the type of its items, and the items."""

_MAGIC = b"PAR1"
_ROWS, _GROUPS = 3, 4  # FileMetaData
_CHUNKS, _GROUP_OFFSET, _ORDINAL = 1, 5, 7  # RowGroup
_CHUNK_OFFSET, _COLUMN = 2, 3  # ColumnChunk
_PAGE_OFFSETS = 9, 10, 11  # ColumnMetaData
_SCALARS = {
    TType.BOOL: "Bool",
    TType.BYTE: "Byte",
    TType.I16: "I16",
    TType.I32: "I32",
    TType.I64: "I64",
    TType.DOUBLE: "Double",
    TType.STRING: "Binary",
}


def stitched(empty: bytes, parts: Iterable[bytes]) -> Iterator[bytes]:
    """The parts have `empty`'s schema, and no page index or Bloom filter: those hold offsets."""
    yield _MAGIC
    rows, groups, distance = 0, [], 0
    for part in parts:
        pages, footer = _split(part)
        rows += footer[_ROWS][1]
        for group in footer[_GROUPS][1][1]:
            _move_group(group, distance)
            groups.append(_printed(group))
        distance += len(pages)
        yield pages
    whole = _printed(
        _split(empty)[1] | {_ROWS: (TType.I64, rows), _GROUPS: (TType.LIST, (TType.STRUCT, groups))}
    )
    yield whole + len(whole).to_bytes(4, "little") + _MAGIC


def _split(part: bytes) -> tuple[bytes, _Struct]:
    start = len(part) - 8 - int.from_bytes(part[-8:-4], "little")
    footer = _read(TCompactProtocol(TMemoryBuffer(part[start:-8])), TType.STRUCT)
    return part[len(_MAGIC) : start], footer


def _move_group(group: _Struct, distance: int) -> None:
    def move(struct: _Struct, *numbers: int) -> None:
        for number in struct.keys() & numbers:
            kind, offset = struct[number]
            struct[number] = kind, offset and offset + distance  # Zero stands for none.

    group.pop(_ORDINAL, None)  # Only encrypted files need it.
    move(group, _GROUP_OFFSET)
    for chunk in group[_CHUNKS][1][1]:
        move(chunk, _CHUNK_OFFSET)
        move(chunk[_COLUMN][1], *_PAGE_OFFSETS)


def _read(source: TCompactProtocol, kind: int) -> Any:
    if kind == TType.LIST:
        inner, size = source.readListBegin()
        items = [_read(source, inner) for _ in range(size)]
        source.readListEnd()
        return inner, items
    if kind == TType.STRUCT:
        struct: _Struct = {}
        source.readStructBegin()
        while (field := source.readFieldBegin())[1] != TType.STOP:
            struct[field[2]] = field[1], _read(source, field[1])
            source.readFieldEnd()
        source.readStructEnd()
        return struct
    return getattr(source, f"read{_SCALARS[kind]}")()


def _printed(struct: _Struct) -> bytes:
    _write(TCompactProtocol(buffer := TMemoryBuffer()), TType.STRUCT, struct)
    return bytes(buffer.getvalue())


def _write(target: TCompactProtocol, kind: int, value: Any) -> None:
    if kind == TType.LIST:
        inner, items = value
        target.writeListBegin(inner, len(items))
        for item in items:
            _write(target, inner, item)
        target.writeListEnd()
    elif kind != TType.STRUCT:
        getattr(target, f"write{_SCALARS[kind]}")(value)
    elif isinstance(value, bytes):
        target.trans.write(value)  # Printed already, which takes far less memory.
    else:
        target.writeStructBegin("")
        for number, (inner, field) in value.items():
            target.writeFieldBegin("", inner, number)
            _write(target, inner, field)
            target.writeFieldEnd()
        target.writeFieldStop()
        target.writeStructEnd()
