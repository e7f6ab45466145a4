"""JSON in and out, exactly: integers keep every digit, and output follows RAW v1."""

from typing import Any, TypeVar

import msgspec
import orjson

from ksp_pipeline.errors import BadData, TooDeep

T = TypeVar("T")

MAX_NESTING = 254
"""As deep as orjson prints."""
_TOO_DEEP = f"the JSON is nested too deeply: past {MAX_NESTING} levels"
_ANY: msgspec.json.Decoder[Any] = msgspec.json.Decoder()


def decode(text: bytes | msgspec.Raw, decoder: msgspec.json.Decoder[T]) -> T:
    """Errors name no part of the text, which a provider wrote."""
    try:
        return decoder.decode(text)
    except msgspec.ValidationError:
        raise BadData("the JSON does not have the expected shape") from None
    except (msgspec.DecodeError, UnicodeError):
        raise BadData(_describe(bytes(memoryview(text)[:64]).lstrip())) from None
    except RecursionError:
        raise TooDeep(_TOO_DEEP) from None


def loads(text: bytes | msgspec.Raw) -> Any:
    # Not orjson, which reads an integer past 64 bits as a double.
    return decode(text, _ANY)


def dumps(value: Any) -> bytes:
    """Keys sorted at every depth, and no white space."""
    try:
        return orjson.dumps(value, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:
        return orjson.dumps(_spell_integers(value, MAX_NESTING), option=orjson.OPT_SORT_KEYS)


def _spell_integers(value: Any, depth: int) -> Any:
    """orjson refuses integers past 64 bits, but prints a fragment as it is."""
    if depth < 0:
        raise TooDeep(_TOO_DEEP)
    if type(value) is int:
        return orjson.Fragment(b"%d" % value)
    if type(value) is list:
        return [_spell_integers(item, depth - 1) for item in value]
    if type(value) is dict:
        return {key: _spell_integers(item, depth - 1) for key, item in value.items()}
    return value


def _describe(start: bytes) -> str:
    if start.startswith(b"<"):
        return "the reply is HTML, not JSON"
    if start.startswith((b"{", b"[")):
        return "the JSON is cut off or malformed"
    return "the reply is not JSON" if start else "the reply is empty"
