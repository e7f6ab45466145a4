"""Agave's error codes. Only a proven skip is ever -32007, and -32009 is never used."""

from typing import Any

from ksp_pipeline.store.served import Hole, Lack

CLEANED_UP = -32001
NOT_AVAILABLE = -32004
UNHEALTHY = -32005
SKIPPED = -32007
NO_HISTORY = -32011
NOT_WHOLE = -32014
UNSUPPORTED_VERSION = -32015
BEHIND_CONTEXT = -32016
HISTORY_FAILED = -32019
UNKNOWN_CURSOR = -32020
INVALID_REQUEST = -32600
UNKNOWN_METHOD = -32601
INVALID_PARAMS = -32602
INTERNAL = -32603
PARSE_ERROR = -32700

_LACKS = {
    Lack.MISSING: "this archive does not hold it",
    Lack.DISPUTED: "it is disputed or damaged in this archive",
    Lack.PRUNED: "it was pruned from this archive",
}


class RpcError(Exception):
    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.body = {"code": code, "message": message} | ({} if data is None else {"data": data})


def invalid(problem: object) -> RpcError:
    return RpcError(INVALID_PARAMS, f"Invalid params: {problem}")


def unavailable(hole: Hole) -> RpcError:
    message = f"Block not available for slot {hole.slot}: {_LACKS[hole.lack]}"
    return RpcError(NOT_AVAILABLE, message)


def cleaned_up(slot: int, first_block: int) -> RpcError:
    return RpcError(
        CLEANED_UP,
        f"Block {slot} cleaned up, does not exist on node. First available block: {first_block}",
    )
