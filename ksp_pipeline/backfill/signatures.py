"""Lists of signatures, as typed or as saved from a spreadsheet, a query or an explorer."""

import csv
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, NamedTuple

import msgspec

from ksp_pipeline.backfill.request import MOST_SIGNATURES
from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.wire import parse_signature

LARGEST_LIST = 256 << 20
_MOST_SHOWN = 10
_WORD = re.compile(r"\w+")
_SEPARATORS = str.maketrans(dict.fromkeys(";\t| \0", ","))
_SHORTEST_SIGNATURE = 64
_DAMAGED = re.compile(r"\w{80,99}|(?![0-9a-fA-F]+$)[1-9A-HJ-NP-Za-km-z]{45,79}")
"""Too long for an address, and no hash: such a word is bad even beside a good signature."""
_COLUMN_NAME = re.compile(r"(\w*(signature|hash)|(tx_?)?sig|txn?_?id|txn?)s?", re.I)
_NOT_A_ROW = re.compile(r"\s*(#(?!N/A|[^\s,;]{0,20}[,;\t])|\(\d+ rows?\)\s*$)")
"""A comment, though not a first cell such as `#1` or `#N/A`; or psql's last line."""
_LONGEST_HEADER_WORD = 31
_MOST_HEADER_LINES = 100

_Row = tuple[int, tuple[str, ...]]


class SignatureList(NamedTuple):
    signatures: list[str]
    """In order, each once."""
    header_lines: list[int]


class _Reply(msgspec.Struct):
    result: list[msgspec.Raw]


def read_signatures(file: IO[bytes], name: str) -> SignatureList:
    """Takes every signature, in any column. After the header, a row without one is bad."""
    data = file.read(LARGEST_LIST + 1)
    if len(data) > LARGEST_LIST:
        raise UsageError(f"{name} is over {LARGEST_LIST >> 20} MiB: split it")
    if data.startswith((b"PK\3\4", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise UsageError(f"{name} is a workbook or an archive: save it as CSV or plain text")
    # Signatures are ASCII, so another column's encoding does not matter.
    text = data.decode(json.detect_encoding(data), "replace")
    items = _items(text)
    unit = "item" if items else "line"
    found: dict[str, None] = {}
    headers: dict[tuple[str, ...], int] = {}
    bad: list[_Row] = []
    for number, words in items or _lines(text, name):
        good = [it for it in words if len(it) >= _SHORTEST_SIGNATURE and _is_signature(it)]
        damaged = sorted(filter(_DAMAGED.fullmatch, set(words).difference(good)))
        if good and not damaged:
            found.update(dict.fromkeys(good))
        elif not (found or bad or items) and _may_be_header(words, len(headers)):
            headers.setdefault(words, number)
        elif words not in headers:
            bad.append((number, tuple(damaged) if good else words))
        if len(found) > MOST_SIGNATURES:
            raise UsageError(f"{name} holds over {MOST_SIGNATURES:,} signatures: split it")
        if len(bad) > _MOST_SHOWN:
            break
    if not (found or bad):
        where = f", from line {min(headers.values())} on" if headers else ""
        raise UsageError(f"{name} holds no signature{where}")
    if bad := _below_column_names(headers) + bad:
        lead = (
            f"{name}: these {unit}s are not signatures (64 bytes in base58). Nothing was fetched."
        )
        shown = [f"  {unit} {at}: {' '.join(words)[:100]!r}" for at, words in bad[:_MOST_SHOWN]]
        more = ["  and more"] if len(bad) > _MOST_SHOWN else []
        raise UsageError("\n".join([lead, *shown, *more]))
    return SignatureList(list(found), list(headers.values()))


def _may_be_header(words: tuple[str, ...], earlier: int) -> bool:
    return earlier < _MOST_HEADER_LINES and max(map(len, words)) <= _LONGEST_HEADER_WORD


def _below_column_names(headers: dict[tuple[str, ...], int]) -> list[_Row]:
    """A title may stand above the row that names the column. What stands below it is data."""
    naming = [at for words, at in headers.items() if any(map(_COLUMN_NAME.fullmatch, words))]
    return [(at, words) for words, at in headers.items() if naming and at > naming[-1]]


def _items(text: str) -> Iterator[_Row] | None:
    """Of a JSON list, bare or in a JSON-RPC reply, however it is laid out in lines."""
    with suppress(msgspec.DecodeError, RecursionError):
        value = msgspec.json.decode(text, type=list[msgspec.Raw] | _Reply)
        items = value if isinstance(value, list) else value.result
        return enumerate((tuple(_WORD.findall(bytes(it).decode())) for it in items), 1)
    return None


def _lines(text: str, name: str) -> Iterator[_Row]:
    """The first line and the words of each row that has any. A quoted cell may span lines."""
    lines = io.StringIO(text, newline=None)
    reader = csv.reader("\n" if _NOT_A_ROW.match(it) else it.translate(_SEPARATORS) for it in lines)
    line = 1
    try:
        for cells in reader:
            if words := _WORD.findall(" ".join(cells)):
                yield line, tuple(words)
            line = reader.line_num + 1
    except csv.Error:
        raise UsageError(f"{name}: line {line} has an open quote, or an endless cell") from None


def _is_signature(word: str) -> bool:
    try:
        return bool(parse_signature(word))
    except UsageError:
        return False
