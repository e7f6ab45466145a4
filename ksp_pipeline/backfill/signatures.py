"""Lists of signatures, as typed or as saved from a spreadsheet, a query or an explorer."""

import csv
import io
import json
import re
from collections.abc import Iterator
from typing import IO, NamedTuple

from ksp_pipeline.backfill.request import MOST_SIGNATURES
from ksp_pipeline.errors import UsageError
from ksp_pipeline.raw.wire import parse_signature

LARGEST_LIST = 256 << 20
_MOST_SHOWN = 10
_WORD = re.compile(r"\w+")
_SEPARATORS = str.maketrans(dict.fromkeys(";\t| \0", ","))
_SHORTEST_SIGNATURE = 64
_SIGNATURE_LIKE = range(80, 100)
"""A word of this length can be nothing else, so it is bad even beside a good one."""
_LONGEST_HEADER_WORD = 31


class SignatureList(NamedTuple):
    signatures: list[str]
    """In order, each once."""
    header_lines: list[int]


def read_signatures(file: IO[bytes], name: str) -> SignatureList:
    """Takes every signature, in any column. After the header, a row without one is bad."""
    data = file.read(LARGEST_LIST + 1)
    if len(data) > LARGEST_LIST:
        raise UsageError(f"{name} is over {LARGEST_LIST >> 20} MiB: split it")
    if data.startswith((b"PK\3\4", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"PAR1")):
        raise UsageError(f"{name} is a workbook or an archive: save it as CSV or plain text")
    found: dict[str, None] = {}
    headers: dict[tuple[str, ...], int] = {}
    bad = []
    # Signatures are ASCII, so another column's encoding does not matter.
    for line, words in _rows(data.decode(json.detect_encoding(data), "replace"), name):
        good = [it for it in words if len(it) >= _SHORTEST_SIGNATURE and _is_signature(it)]
        longest = max(set(words).difference(good), key=len, default="")
        if good and len(longest) not in _SIGNATURE_LIKE:
            found.update(dict.fromkeys(good))
        elif not (found or bad) and len(longest) <= _LONGEST_HEADER_WORD:
            headers.setdefault(words, line)
        elif words not in headers:
            bad.append(f"  line {line}: {(longest if good else ' '.join(words))[:100]!r}")
        if len(found) > MOST_SIGNATURES:
            raise UsageError(f"{name} holds over {MOST_SIGNATURES:,} signatures: split it")
        if len(bad) > _MOST_SHOWN:
            bad[-1] = "  and more"
            break
    if bad:
        lead = f"{name}: these lines are not signatures (64 bytes in base58). Nothing was fetched."
        raise UsageError("\n".join([lead, *bad]))
    if not found:
        where = f", from line {min(headers.values())} on" if headers else ""
        raise UsageError(f"{name} holds no signature{where}")
    return SignatureList(list(found), list(headers.values()))


def _rows(text: str, name: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The first line and the words of each row that has any. A quoted cell may span lines."""
    reader = csv.reader(io.StringIO(text.translate(_SEPARATORS), newline=None))
    line = 1
    try:
        for cells in reader:
            row = " ".join(cells).lstrip()
            if not row.startswith("#") and (words := _WORD.findall(row)):
                yield line, tuple(words)
            line = reader.line_num + 1
    except csv.Error:
        raise UsageError(f"{name}: line {line} has an open quote, or an endless cell") from None


def _is_signature(word: str) -> bool:
    try:
        return bool(parse_signature(word))
    except UsageError:
        return False
