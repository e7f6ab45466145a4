"""The two kinds of true chain: one grown from a seed, one read from block files."""

import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from pathlib import Path
from random import Random

import orjson
import zstandard

from ksp_pipeline.errors import UsageError
from ksp_pipeline.simulator import generator
from ksp_pipeline.simulator.accounts import named
from ksp_pipeline.simulator.ledger import GENESIS_HASH, Ledger
from ksp_pipeline.simulator.shapes import Json

#: Each run of this many slots has as many skips, so a height needs no walk from the start.
WINDOW = 100
BLOCK_FILE = re.compile(r"(\d+)\.json(\.zst)?$")


@lru_cache(64)
def _skipped_offsets(seed: int, window: int, count: int) -> frozenset[int]:
    return frozenset(Random(f"{seed} skips {window}").sample(range(1, WINDOW), count))


class Chain(Ledger):
    """Equal arguments give equal bytes in any process. The tip and its pace change no block.

    `tip` defaults to 99 slots after the first. `skipped` names the skipped slots, in place of the
    seeded `skip_rate`, which never skips the first slot.
    """

    def __init__(
        self,
        seed: int = 0,
        *,
        first_slot: int = 1000,
        tip: int | None = None,
        slots_per_second: float = 0,
        skip_rate: float = 0.05,
        skipped: Iterable[int] | None = None,
        transactions_per_block: int = 10,
        vote_share: float = 0.4,
        first_time: int = 1_790_000_000,
        seconds_per_slot: float = 0.4,
        genesis_hash: str = GENESIS_HASH,
    ) -> None:
        tip = first_slot + 99 if tip is None else tip
        super().__init__(first_slot, tip, slots_per_second, genesis_hash)
        self._seed = seed
        self._skipped = frozenset(slot for slot in skipped or () if slot >= first_slot)
        self._skips_per_window = round(skip_rate * WINDOW) if skipped is None else 0
        self._transactions_per_block = transactions_per_block
        self._vote_share = vote_share
        self._first_time = first_time
        self._seconds_per_slot = seconds_per_slot

    def slots(
        self, first: int = 0, last: int | None = None, reverse: bool = False
    ) -> Iterator[int]:
        span = range(max(first, self.first_slot), (self.tip if last is None else last) + 1)
        for slot in reversed(span) if reverse else span:
            window, offset = divmod(slot - self.first_slot, WINDOW)
            if slot not in self._skipped and offset not in self._skips(window):
                yield slot

    def _skips(self, window: int) -> frozenset[int]:
        return _skipped_offsets(self._seed, window, self._skips_per_window)

    def _height(self, slot: int) -> int:
        window, offset = divmod(slot - self.first_slot, WINDOW)
        seeded = window * self._skips_per_window + sum(o < offset for o in self._skips(window))
        return slot - seeded - sum(skipped < slot for skipped in self._skipped)

    def _blockhash(self, slot: int) -> str:
        return named(f"{self.genesis_hash} {self._seed} block {slot}")

    def _build(self, slot: int) -> Json:
        rng = Random(f"{self._seed} block {slot}")
        parent = next(self.slots(last=slot - 1, reverse=True), self.first_slot - 1)
        previous = self._blockhash(parent)
        transactions = [
            generator.transaction(rng, slot, previous, self._vote_share)
            for _ in range(self._transactions_per_block)
        ]
        reward = {
            "pubkey": named(f"leader {slot // 4 % 100}"),
            "lamports": sum(each["meta"]["fee"] for each in transactions) // 2,
            "postBalance": rng.randrange(10**11, 10**12),
            "rewardType": "Fee",
            "commission": None,
        }
        return {
            "previousBlockhash": previous,
            "blockhash": self._blockhash(slot),
            "parentSlot": max(parent, 0),
            "transactions": transactions,
            "rewards": [reward],
            "blockTime": self._first_time + int((slot - self.first_slot) * self._seconds_per_slot),
            "blockHeight": self._height(slot),
        }


class FileChain(Ledger):
    """Blocks from `[name-]SLOT.json[.zst]` files, each a whole `getBlock` reply or its result.

    To stream them, start with a `tip` below the first and call `advance_to`.
    """

    def __init__(
        self, paths: Iterable[Path], *, genesis_hash: str = GENESIS_HASH, tip: int | None = None
    ) -> None:
        matches = ((BLOCK_FILE.search(path.name), path) for path in paths)
        self._paths = {int(match[1]): path for match, path in matches if match}
        if not self._paths:
            raise UsageError("found no block file named SLOT.json or SLOT.json.zst")
        tip = max(self._paths) if tip is None else tip
        super().__init__(min(self._paths), tip, 0, genesis_hash)

    def slots(
        self, first: int = 0, last: int | None = None, reverse: bool = False
    ) -> Iterator[int]:
        last = self.tip if last is None else last
        return iter(sorted((s for s in self._paths if first <= s <= last), reverse=reverse))

    def _build(self, slot: int) -> Json:
        path = self._paths[slot]
        with zstandard.open(path, "rb") if path.suffix == ".zst" else path.open("rb") as file:
            reply = orjson.loads(file.read())
        block: Json = reply.get("result", reply)
        return block
