"""Adds a witness: one endpoint's header and list of signatures for each block of a range."""

from collections.abc import Callable
from dataclasses import dataclass, field

from ksp_pipeline.errors import EndpointError
from ksp_pipeline.ingest.fetcher import Fetcher, Progress
from ksp_pipeline.ingest.tasks import BlockTask
from ksp_pipeline.raw.slots import SlotRange, union
from ksp_pipeline.store.facade import Store
from ksp_pipeline.transport.endpoints import Endpoint

_MOST_CAUSES = 1_000


@dataclass
class Witnessed:
    endpoint: str
    agreeing: int = 0
    earlier: int = 0
    """The blocks that it had sent before, and was not asked for again."""
    disagreeing: list[SlotRange] = field(default_factory=list)
    unanswered: list[SlotRange] = field(default_factory=list)
    causes: dict[int, str] = field(default_factory=dict)
    """By slot, why the first few went unanswered."""
    reply_bytes: int = 0


def witness(
    store: Store,
    endpoint: Endpoint,
    slots: SlotRange,
    run: str,
    *,
    processes: int = 1,
    watch: Callable[[Progress], None] = lambda _: None,
) -> Witnessed:
    """A block that differs is kept as a variant, and opens one case for its slot."""
    witnessed, audit = Witnessed(endpoint.id), store.audit
    with Fetcher(store, [endpoint], run, processes=processes, watch=watch) as fetcher:
        progress = fetcher.progress
        for _, agrees in audit.testimony(slots, endpoint.id):
            witnessed.earlier += agrees is not None
            progress.expected_slots += agrees is None
        for task, outcome in fetcher.run(
            BlockTask(slot, None, "repair")
            for slot, agrees in audit.testimony(slots, endpoint.id)
            if agrees is None
        ):
            progress.slots += 1
            if isinstance(outcome, EndpointError) and len(witnessed.causes) < _MOST_CAUSES:
                witnessed.causes[task.slot] = str(outcome)
    disagreeing: list[tuple[int, int]] = []
    unanswered: list[tuple[int, int]] = []
    for slot, agrees in audit.testimony(slots, endpoint.id):
        if agrees:
            witnessed.agreeing += 1
        else:
            (unanswered if agrees is None else disagreeing).append((slot, slot))
    witnessed.disagreeing, witnessed.unanswered = union(disagreeing), union(unanswered)
    witnessed.reply_bytes = progress.reply_bytes
    return witnessed
