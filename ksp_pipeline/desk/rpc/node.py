"""What a method answers from, and the checks that several share."""

from typing import NamedTuple

from ksp_pipeline.desk.rpc.errors import BEHIND_CONTEXT, INVALID_PARAMS, RpcError
from ksp_pipeline.desk.rpc.params import Context
from ksp_pipeline.store.facade import Store


class Node(NamedTuple):
    store: Store
    max_lag_seconds: float

    def check_context(self, config: Context, *, history: bool = True) -> None:
        """All that is stored is finalized, which meets any commitment that a method allows."""
        if history and config.commitment == "processed":
            raise RpcError(INVALID_PARAMS, "Method does not support commitment below `confirmed`")
        wanted = config.min_context_slot
        if wanted and wanted > (tip := self.store.served.bounds().tip):
            message = "Minimum context slot has not been reached"
            raise RpcError(BEHIND_CONTEXT, message, {"contextSlot": tip})
