"""Reading the archive from Python. `ksp_pipeline` itself exposes these names."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from os import PathLike, fspath
from typing import TYPE_CHECKING, Any, Self

from solders.signature import Signature
from solders.transaction import VersionedTransaction

from ksp_pipeline.archive.selection import ahead, select
from ksp_pipeline.errors import BadData, KspError, NotFound, UsageError
from ksp_pipeline.raw.jsontext import loads
from ksp_pipeline.raw.scope import Scope
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.raw.wire import parse_signature, signature_text
from ksp_pipeline.settings import load_settings
from ksp_pipeline.store.activity import Change
from ksp_pipeline.store.coverage import Verdict
from ksp_pipeline.store.facade import Store
from ksp_pipeline.store.pages import Holes

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa
    from solders.pubkey import Pubkey

__all__ = [
    "Archive",
    "Change",
    "Holes",
    "Incomplete",
    "KspError",
    "NotFound",
    "Scan",
    "SlotRange",
    "Transaction",
    "UsageError",
    "Verdict",
    "open_archive",
]

Slots = str | int | range | tuple[int, int]
"""As the command's RANGE; or one slot, a `range`, or the first and the last."""


class Incomplete(KspError):
    """A scan met slots that the archive does not wholly hold."""

    def __init__(self, holes: Holes) -> None:
        super().__init__(holes)
        self.holes = holes

    def __str__(self) -> str:
        return " ".join([*self.holes.explain(), "Pass partial=True to read what is there."])


@dataclass(frozen=True)
class Transaction:
    signature: str
    slot: int
    block_time: int | None
    payload: bytes = field(repr=False)
    """The canonical bytes."""
    wire: bytes = field(repr=False)
    """The signed bytes."""

    def to_dict(self) -> dict[str, Any]:
        """The canonical bytes, parsed. Integers are exact."""
        parsed: dict[str, Any] = loads(self.payload)
        return parsed

    def to_solders(self) -> VersionedTransaction:
        try:
            return VersionedTransaction.from_bytes(self.wire)
        except ValueError:
            raise BadData("solders cannot read this transaction's signed bytes") from None


class Scan:
    """Transactions by slot and index. Each method reads them afresh."""

    def __init__(
        self,
        store: Store,
        runs: list[SlotRange],
        scope: Scope,
        columns: Sequence[str] | None,
        partial: bool,
    ) -> None:
        import pyarrow as pa

        from ksp_pipeline.archive.columns import SCHEMA

        names = [columns] if isinstance(columns, str) else columns or SCHEMA.names
        if unknown := [name for name in names if name not in SCHEMA.names]:
            raise UsageError(f"{unknown[0]!r} is not one of: {', '.join(SCHEMA.names)}")
        self.schema: pa.Schema = pa.schema(map(SCHEMA.field, names), SCHEMA.metadata)
        self._store, self._runs, self._scope, self._partial = store, runs, scope, partial
        self._seen = [store.reads.holes(run, scope, count_blocks=False) for run in runs]
        self._require(self.holes)

    @property
    def holes(self) -> Holes:
        """What was known to be missing at the start; after a reading, what that one met."""
        return Holes.joined(self._seen)

    def __iter__(self) -> Iterator[pa.RecordBatch]:
        """About a thousand transactions at a time."""
        from ksp_pipeline.archive.columns import batches

        met = []
        for run in self._runs:
            for selection in ahead(select(self._store, run, self._scope)):
                self._require(selection.holes)
                met.append(selection.holes)
                self._seen.append(selection.holes)
                yield from batches(selection, self.schema)
        self._seen = met

    def frames(self) -> Iterator[pd.DataFrame]:
        return map(_frame, self)

    def to_arrow(self) -> pa.Table:
        """All of it in memory."""
        import pyarrow as pa

        return pa.Table.from_batches(list(self), self.schema)

    def to_pandas(self) -> pd.DataFrame:
        """All of it in memory."""
        return _frame(self.to_arrow())

    def _require(self, holes: Holes) -> None:
        if not (holes.complete or self._partial):
            raise Incomplete(holes)


class Archive:
    """From `open_archive`. Safe to share between threads."""

    def __init__(self, store: Store, scope: Scope) -> None:
        self._store = store
        self._scope = scope

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.close()

    @property
    def network(self) -> str:
        return self._store.network

    def transaction(self, signature: str | bytes | Signature) -> Transaction:
        """The canonical variant. Raises NotFound."""
        if isinstance(signature, bytes):
            if len(signature) != Signature.LENGTH:
                raise UsageError("a signature is 64 bytes")
            identity = signature
        else:
            identity = parse_signature(str(signature))
        if not (stored := self._store.reads.transaction(identity)):
            raise NotFound("no such transaction is stored")
        slot, block_time, content = stored
        return Transaction(
            signature_text(identity), slot, block_time, content.payload, content.wire
        )

    def scan(
        self,
        slots: Slots | None = None,
        *,
        address: str | Pubkey | Iterable[str | Pubkey] | None = None,
        no_votes: bool | None = None,
        columns: Sequence[str] | None = None,
        partial: bool = False,
    ) -> Scan:
        """Without `slots`, every slot that was asked for or holds a transaction.

        Raises Incomplete at a gap, unless `partial`; then `Scan.holes` says what was missing.
        """
        runs = self._store.reads.known() if slots is None else [self._range(slots)]
        return Scan(self._store, runs, self._scope_of(address, no_votes), columns, partial)

    def coverage(
        self,
        slots: Slots,
        *,
        address: str | Pubkey | Iterable[str | Pubkey] | None = None,
        no_votes: bool | None = None,
    ) -> Verdict:
        return self._store.coverage.verdict(self._scope_of(address, no_votes), self._range(slots))

    def changes(self, after: int = 0) -> Iterator[Change]:
        """In commit order, up to now. Keep the last `sequence`, and pass it next time."""
        while page := self._store.activity.changes(after):
            yield from page
            after = page[-1].sequence

    def _range(self, slots: Slots) -> SlotRange:
        if isinstance(slots, range):
            if slots.step != 1 or not slots:
                raise UsageError("a range of slots has a step of 1, and holds at least one")
            slots = slots[0], slots[-1]
        text = "..".join(map(str, slots)) if isinstance(slots, tuple | list) else str(slots)
        return self._store.reads.range(text, self.network)

    def _scope_of(self, address: Any, no_votes: bool | None) -> Scope:
        if address is None:
            accounts = list(self._scope.accounts)
        elif isinstance(address, str | bytes) or not isinstance(address, Iterable):
            accounts = [str(address)]
        elif not (accounts := list(map(str, address))):
            raise UsageError("the list of addresses is empty")
        return Scope.of(self._scope.no_votes if no_votes is None else no_votes, accounts)


def open_archive(
    home: str | PathLike[str] | None = None,
    *,
    database_url: str | None = None,
    network: str | None = None,
) -> Archive:
    """What is not given comes from the command's settings: KSP_* variables, then `ksp.toml`."""
    settings = load_settings(
        home=None if home is None else fspath(home), database_url=database_url, network=network
    )
    scope = settings.scope()
    return Archive(settings.open_store(), scope)


def _frame(data: pa.Table | pa.RecordBatch) -> pd.DataFrame:
    import pandas as pd

    frame: pd.DataFrame = data.to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
    return frame
