"""Everything stored about one transaction or block: variants, observations, case and history."""

from datetime import datetime
from typing import Any, NamedTuple

from ksp_pipeline.errors import NotFound
from ksp_pipeline.store.cases import Cases, CaseSummary, HistoryEntry
from ksp_pipeline.store.database import Database
from ksp_pipeline.store.segments import Locator
from ksp_pipeline.store.subjects import BlockVariant, Target, Variant
from ksp_pipeline.store.writing import Write


class Observation(NamedTuple):
    provider: str
    endpoint: str
    protocol: str
    method: str
    origin: str
    scope: str | None
    run: str
    received_at: datetime
    reply_bytes: int
    source_time: datetime | None


class Detail(NamedTuple):
    variants: list[Any]
    """The canonical first. All are `Variant` for a transaction, and `BlockVariant` for a block."""
    observations: dict[Variant | BlockVariant, list[Observation]]
    case: CaseSummary | None
    history: list[HistoryEntry]

    @property
    def revision(self) -> int:
        return self.case.revision if self.case else 0

    def describe_variants(self) -> list[dict[str, Any]]:
        """As plain values, without payloads."""
        return [
            {
                "hash": it.hash.hex(),
                "slot": it.slot,
                "canonical": it.canonical,
                "synthetic": bool(parents := getattr(it, "parents", None) or []),
                "parents": [parent.hex() for parent in parents],
                "passed_over": it.passed_over,
                "sidelined": it.sidelined,
                "observations": [
                    {**seen._asdict(), "commitment": "finalized"} for seen in self.observations[it]
                ],
            }
            for it in self.variants
        ]


def read_detail(database: Database, locator: Locator, cases: Cases, target: Target) -> Detail:
    # The engine's own loader, whose locks also keep the case from changing while it is read.
    with database.connection() as connection, connection.transaction():
        (subject,) = Write(connection, locator).load([target])
        if not subject.variants:
            raise NotFound(
                f"no such {'block' if isinstance(target, int) else 'transaction'} is stored"
            )
        observations = {}
        for variant in subject.variants:
            condition, value = (
                ("members @> %s::int", variant.number)
                if isinstance(variant, Variant)
                else ("block_hash = %s", variant.hash)
            )
            rows = connection.execute(
                f"""select {", ".join(Observation._fields)} from delivery
                    where slot = %s and {condition} order by received_at""",
                (variant.slot, value),
            )
            observations[variant] = [Observation(*row) for row in rows]
        variants = sorted(subject.variants, key=lambda it: not it.canonical)
        return Detail(variants, observations, cases.of(target), cases.history_of(target))
