"""Which transactions an acquisition keeps."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from ksp_pipeline.errors import BadData
from ksp_pipeline.raw import wire as wires


@dataclass(frozen=True)
class Scope:
    no_votes: bool = False
    accounts: frozenset[str] = frozenset()
    """Keep what mentions one of these, loaded addresses included. Empty keeps everything."""

    @classmethod
    def of(cls, no_votes: bool = False, accounts: Iterable[str] = ()) -> Self:
        """From what a user typed."""
        keys = frozenset(account.strip() for account in accounts)
        for key in keys:
            wires.parse_key(key)
        return cls(no_votes, keys)

    @cached_property
    def id(self) -> str:
        """Names no account, so it may be logged."""
        parts = ["no-votes"] if self.no_votes else []
        if self.accounts:
            digest = hashlib.sha256(",".join(sorted(self.accounts)).encode()).hexdigest()
            parts.insert(0, f"accounts-{digest[:16]}")
        return "+".join(parts) or "all"

    @property
    def filtered(self) -> bool:
        return self.no_votes or bool(self.accounts)

    def keeps(self, wire: bytes, loaded_addresses: Any) -> bool:
        """A transaction whose match cannot be decided is kept."""
        if self.no_votes and wires.is_vote(wire):
            return False
        if not self.accounts:
            return True
        try:
            if not self._keys.isdisjoint(wires.account_keys(wire)):
                return True
            match loaded_addresses:
                case {"writable": [*writable], "readonly": [*readonly]} if writable or readonly:
                    return not self.accounts.isdisjoint(writable + readonly)
            return wires.loads_addresses(wire)
        except (BadData, TypeError):
            return True

    @cached_property
    def _keys(self) -> frozenset[bytes]:
        return frozenset(map(wires.parse_key, self.accounts))


ALL = Scope()
