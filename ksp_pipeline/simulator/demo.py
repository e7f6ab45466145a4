"""The demo's cluster: one chain that follows the clock, and three providers with their faults."""

import time

from ksp_pipeline.simulator import rewrites
from ksp_pipeline.simulator.chain import Chain
from ksp_pipeline.simulator.faults import RpcError
from ksp_pipeline.simulator.provider import Provider
from ksp_pipeline.simulator.shapes import signature

FIRST_SLOT = 0
HISTORY_SLOTS = 600
SLOTS_PER_SECOND = 2
#: The third provider's streams are down for the last seconds of each cycle.
CYCLE_SECONDS = 25
OUTAGE_SECONDS = 5


class Demo:
    """`started` is the Unix time of the first run: given again, it resumes the same chain."""

    def __init__(self, started: int) -> None:
        self.chain = Chain(
            first_slot=FIRST_SLOT,
            tip=FIRST_SLOT + HISTORY_SLOTS + int((time.time() - started) * SLOTS_PER_SECOND),
            slots_per_second=SLOTS_PER_SECOND,
            transactions_per_block=40,
            first_time=started - HISTORY_SLOTS // SLOTS_PER_SECOND,
            seconds_per_slot=1 / SLOTS_PER_SECOND,
        )
        truncating, faithful, self._flaky = (Provider(self.chain) for _ in range(3))
        truncating.rewrite(rewrites.log_limit(1000, rewrites.one_in(50)))
        # Healing asks for a fuller copy of this one, and so meets a contradiction at once.
        disputed = next(
            signature(transaction)
            for slot in self.chain.slots()
            for transaction in truncating.block(slot)["transactions"]
            if "Log truncated" in transaction["meta"]["logMessages"]
        )
        truncating.rewrite(rewrites.changed_fee(where=rewrites.signed(disputed)))
        self._flaky.rewrite(rewrites.changed_fee(where=rewrites.one_in(5000)))
        self._flaky.script("getBlock", RpcError(-32007), on=range(FIRST_SLOT + 37, 2**62, 83))
        self.providers = {"truncating": truncating, "faithful": faithful, "flaky": self._flaky}
        self._began = time.monotonic()

    def tick(self) -> None:
        if (time.monotonic() - self._began) % CYCLE_SECONDS < CYCLE_SECONDS - OUTAGE_SECONDS:
            self._flaky.up("ws", "grpc")
        else:
            self._flaky.down("ws", "grpc")
