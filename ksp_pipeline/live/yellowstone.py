"""The reader of `grpc-blocks`, `grpc-transactions` and `grpc-status`, and their replay."""

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.frames import YellowstoneTask
from ksp_pipeline.live.confirmation import Confirmation
from ksp_pipeline.live.follower import Follower
from ksp_pipeline.live.join import Join, Joined
from ksp_pipeline.raw.delivery import Origin
from ksp_pipeline.raw.yellowstone import updates
from ksp_pipeline.transport import yellowstone


class YellowstoneReader:
    def __init__(self, follower: Follower) -> None:
        self._follower = follower
        self._carrying = yellowstone.CARRYING[follower.source.kind]
        self._last: int | None = None
        """The last slot that was admitted, if no replay has started from it yet."""

    async def read(self) -> None:
        if (from_slot := await self._replay_start()) is not None:
            try:
                await self._read(from_slot)
            except EndpointError as error:
                if error.code not in yellowstone.REPLAY_REFUSALS:
                    raise
        await self._read(None)

    async def _replay_start(self) -> int | None:
        """The last slot rather than the next, which a server may not have yet.

        Each is tried once, so that a replay that fails is not repeated for ever.
        """
        if self._last is None:
            return None
        source = self._follower.source
        try:
            oldest = await yellowstone.first_replayable_slot(source.url, token=source.token)
        except EndpointError as error:
            if error.code == "unreachable":
                raise
            oldest = None
        # Nothing in a replay marks its end: what is no later than the tip now is taken for it.
        await self._follower.run.poll_tip()
        last, self._last = self._last, None
        return last if oldest is not None and oldest <= last else None

    async def _read(self, from_slot: int | None) -> None:
        follower, run = self._follower, self._follower.run
        source, scope = follower.source, run.plan.scope
        # A filter at the provider loses the count that proves a slot, so a source that is to prove
        # takes everything.
        if follower.proves:
            wanted = yellowstone.request(self._carrying, from_slot=from_slot)
        else:
            wanted = yellowstone.request(
                self._carrying,
                votes=not scope.no_votes,
                accounts=sorted(scope.accounts),
                from_slot=from_slot,
            )
        replayed_to = -1 if from_slot is None else run.frontier.tip
        confirmation, join = Confirmation(follower), Join(follower.proves)
        async with yellowstone.subscribe(source.url, wanted, token=source.token) as frames:
            async for frame in frames:
                follower.signal(len(frame))
                update = updates.peek(frame)
                if update.slot is None or update.kind == "slot":
                    continue
                if update.kind == "block":
                    ready = [Joined(update.slot, frame, size=len(frame))]
                else:
                    ready = join.add(update.slot, update, frame)
                    follower.counters.rejected += join.abandoned
                    join.abandoned = 0
                for joined in ready:
                    follower.counters.replays += joined.slot == from_slot
                    origin: Origin = "replay" if joined.slot <= replayed_to else "live"
                    await self._admit(joined, origin, confirmation)
                    if from_slot is None or joined.slot > from_slot:
                        self._last = max(joined.slot, self._last or 0)

    async def _admit(self, joined: Joined, origin: Origin, confirmation: Confirmation) -> None:
        follower, slot = self._follower, joined.slot
        provenance = follower.provenance("grpc", self._carrying, origin, joined.size)
        await confirmation.block(slot, lambda: updates.outline(joined.frame).blockhash)
        follower.moved(slot)
        if follower.proves or joined.members or self._carrying == "blocks":
            task = YellowstoneTask(
                *(slot, joined.frame, [*joined.transactions.values()], [*joined.statuses.values()]),
                *(follower.proves, follower.run.plan.scope, provenance),
            )
            await follower.admit(slot, task, provenance)
