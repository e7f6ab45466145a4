"""What the Desk shows beside cases. No query here grows with the number of blocks."""

from datetime import datetime, timedelta
from typing import NamedTuple

from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.database import Database

STATES = ("proven", "attested", "pruned", "gap")
_LATEST_CHANGES = 20_000


class Rates(NamedTuple):
    start: datetime
    step: timedelta
    transactions: list[int]
    """New ones, in each step from the start until now."""


class Member(NamedTuple):
    signature: bytes
    position: int | None
    version: str | None
    success: bool | None
    vote: bool
    fee: int | None
    compute_units: int | None


class Overview:
    def __init__(self, database: Database) -> None:
        self._database = database

    def identity(self) -> tuple[str | None, str | None]:
        """The network and its genesis hash, which another process may just have fixed."""
        ((network, genesis),) = self._database.rows("select network, genesis_hash from archive")
        return network, genesis

    def coverage(self) -> dict[str, dict[str, list[SlotRange]]]:
        """The slots asked for, by the scope's id and by state."""
        scopes: dict[str, dict[str, list[SlotRange]]] = {}
        for scope, state, *slots in self._database.rows(
            """select scope, state, first_slot, last_slot from ksp.coverage
               order by scope <> 'all', scope, first_slot"""
        ):
            scopes.setdefault(scope, {it: [] for it in STATES})[state].append(SlotRange(*slots))
        return scopes

    def rates(self, period: timedelta, steps: int) -> Rates | None:
        """Over the period, or as much of it as the latest changes span. None without a change."""
        rows = self._database.rows(
            """with latest as (
                   select committed_at, transactions from (
                       select * from change order by sequence desc limit %(changes)s) tail
                   where committed_at > now() - %(period)s),
               frame as (
                   select greatest((now() - min(committed_at)) / %(steps)s, '1 s') as step
                   from latest)
               select now(), step,
                      floor(extract(epoch from now() - committed_at) / extract(epoch from step)),
                      sum(greatest(transactions, 0))
               from latest, frame group by 2, 3""",
            {"changes": _LATEST_CHANGES, "period": period, "steps": steps},
        )
        if not rows:
            return None
        now, step = rows[0][:2]
        counts = [0] * steps
        for _, _, ago, transactions in rows:
            counts[-1 - min(max(int(ago), 0), steps - 1)] += transactions
        return Rates(now - step * steps, step, counts)

    def members(self, slot: int, offset: int, limit: int) -> list[Member]:
        """A slot's canonical transactions by index, without their payloads."""
        rows = self._database.rows(
            """select signature_bytes, index, version, success, vote, fee, compute_units
               from ksp.transactions where slot = %s order by index, signature_bytes
               offset %s limit %s""",
            (slot, offset, limit),
        )
        return [Member(*row) for row in rows]

    def block_signatures(self, slot: int) -> dict[bytes, set[bytes]]:
        """By the hash of each variant of a block that was delivered whole."""
        rows = self._database.rows(
            """select block_hash, array_agg(distinct signature)
               from delivery d left join member m on m.slot = %(slot)s and d.members @> m.number
               where d.slot = %(slot)s and block_hash is not null and scope = 'all' group by 1""",
            {"slot": slot},
        )
        return {hash_: set(signatures) - {None} for hash_, signatures in rows}
