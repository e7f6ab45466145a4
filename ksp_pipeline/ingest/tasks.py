"""Units of work. A task is pickled to any process, and there turns into deliveries."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from ksp_pipeline.errors import EndpointError, KspError
from ksp_pipeline.raw.delivery import Delivery, Origin, Provenance
from ksp_pipeline.raw.results import (
    PARITY_OPTIONS,
    Fields,
    read_block,
    read_summary,
    read_transaction,
    read_witness,
)
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.wire import signature_text
from ksp_pipeline.transport.pool import TRIES, Answer, Pool


@dataclass
class Context:
    pool: Pool
    run: str
    turn: threading.Lock = field(default_factory=threading.Lock)
    """Held for work on the CPU, so that a commit never waits for the GIL with rows locked."""

    def provenance(self, answer: Answer[Any], method: str, origin: Origin) -> Provenance:
        endpoint = answer.endpoint
        return Provenance(
            *(endpoint.provider, endpoint.id, "http", method, origin, self.run),
            *(answer.received_at, answer.reply_bytes),
        )


class Task(Protocol):
    def produce(self, context: Context) -> list[Delivery]:
        """Runs in one of several threads, and fails with a KspError."""


class Committed(NamedTuple):
    """One delivery, now durable."""

    slot: int
    parent_slot: int | None
    """None for loose transactions."""
    blockhash: str | None
    endpoint: str
    reply_bytes: int
    transactions: int
    new_transactions: int
    new_variants: int
    observed: bool
    opened_cases: int = 0
    auto_resolved: int = 0
    promotions: int = 0


Outcome = list[Committed] | KspError


@dataclass(frozen=True)
class BlockTask:
    slot: int
    scope: Scope | None
    """None asks only for the header and the signatures."""
    origin: Origin
    avoid: frozenset[str] = frozenset()
    tries: int = TRIES

    def produce(self, context: Context) -> list[Delivery]:
        try:
            return self._ask(context, "full" if self.scope else "signatures")
        except EndpointError as error:
            # Another KSP holds the block after its range as we would: without its signatures.
            if not self.scope and error.code == "rpc_-32014":
                with suppress(EndpointError):
                    return self._ask(context, "none")
            raise

    def _ask(self, context: Context, details: str) -> list[Delivery]:
        def read(fields: Fields) -> Any:
            with context.turn:
                if self.scope:
                    return read_block(self.slot, fields, self.scope)
                return (read_summary if details == "none" else read_witness)(self.slot, fields), []

        options = {**PARITY_OPTIONS, "transactionDetails": details, "rewards": True}
        answer = context.pool.call(
            "getBlock",
            [self.slot, options],
            Fields,
            read,
            slot=self.slot,
            avoid=self.avoid,
            tries=self.tries,
        )
        block, transactions = answer.value
        provenance = context.provenance(answer, "getBlock", self.origin)
        return [Delivery(self.slot, provenance, transactions, block, self.scope)]


@dataclass(frozen=True)
class TransactionTask:
    signature: bytes
    origin: Origin
    scope: Scope | None = None
    """A transaction that it does not keep gives no delivery."""
    slot: int | None = None
    """Where it is said to be, to pass over endpoints whose history starts later."""
    avoid: frozenset[str] = frozenset()
    tries: int = TRIES

    def produce(self, context: Context) -> list[Delivery]:
        def read(result: dict[str, Any]) -> Any:
            found = read_transaction(result, self.signature)
            loaded = (result.get("meta") or {}).get("loadedAddresses")
            return found if not self.scope or self.scope.keeps(found[2].wire, loaded) else None

        params = [signature_text(self.signature), PARITY_OPTIONS]
        answer = context.pool.call(
            "getTransaction",
            params,
            dict[str, Any],
            read,
            slot=self.slot,
            avoid=self.avoid,
            tries=self.tries,
        )
        if not answer.value:
            return []
        slot, block_time, transaction = answer.value
        provenance = context.provenance(answer, "getTransaction", self.origin)
        return [Delivery(slot, provenance, [transaction], None, self.scope, block_time)]
