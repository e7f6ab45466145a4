"""The whole Store at one moment, read from its tables with none of the product's code."""

import struct
from base64 import b64encode
from collections import defaultdict
from itertools import accumulate, pairwise
from typing import NamedTuple

import psycopg
import zstandard
from psycopg.rows import namedtuple_row

_QUERIES = {
    "segments": "select slot, first_number, signatures, body from segment",
    "flags": "select * from variant",
    "blocks": "select * from block",
    "deliveries": "select slot, endpoint, block_hash, members from delivery",
    "coverage": "select * from ksp.coverage join ksp.scopes using (scope)",
    "gaps": "select * from gap",
    "cases": "select slot, signature, open, held from conflict_case order by slot, signature",
    "history": "select * from history order by id",
    "bundles": "select * from bundle where restored_at is null",
    "damage": "select slot, kind from damage",
    "totals": "select * from tally",
    "workers": "select snapshot from worker",
}


class Copy(NamedTuple):
    """A variant of a transaction."""

    slot: int
    signature: bytes
    payload: bytes
    canonical: bool
    sidelined: bool
    passed_over: bool
    synthetic: bool
    hash: bytes | None


class Picture:
    def __init__(self, url):
        with psycopg.connect(url, row_factory=namedtuple_row) as connection:
            connection.isolation_level = psycopg.IsolationLevel.REPEATABLE_READ
            # The lock comes before the snapshot, from which a dropped partition would vanish.
            connection.execute("set search_path = ksp_store; set jit = off")
            connection.execute("lock segment in access share mode")
            for name, query in _QUERIES.items():
                setattr(self, name, connection.execute(query).fetchall())

        flags = {(it.slot, it.number): it for it in self.flags}
        self.copies = {}
        """By slot and number."""
        self.identities = defaultdict(list)
        for segment in self.segments:
            for number, member in enumerate(_unpack(segment), segment.first_number):
                standing = (True, False, False, False, None)
                if it := flags.get((segment.slot, number)):
                    standing = it.canonical, it.sidelined, it.passed_over, bool(it.parents), it.hash
                copy = self.copies[segment.slot, number] = Copy(segment.slot, *member, *standing)
                self.identities[copy.signature].append(copy)
        self.listed = {
            it.signature: it for it in self.copies.values() if it.canonical and not it.sidelined
        }
        self.chain = {it.slot: it for it in self.blocks if it.canonical}
        self.pruned = {slot for it in self.bundles for slot in slots_of(it)}
        self.observations = {
            (it.slot, it.endpoint, number)
            for it in self.deliveries
            for run in it.members
            for number in range(run.lower, run.upper)
        }


def slots_of(row):
    return range(row.first_slot, row.last_slot + 1)


def _unpack(segment):
    """Each member's signature and canonical bytes, by the layout that raw/segment.py states."""
    body, count = zstandard.decompress(segment.body), len(segment.signatures) // 64
    bounds = accumulate(struct.unpack_from(f"<{2 * count}I", body), initial=8 * count)
    parts = [body[start:end] for start, end in pairwise(bounds)]
    for position in range(count):
        signature, unsigned = segment.signatures[64 * position :][:64], parts[position]
        at = len(unsigned) - 64 * (unsigned[1] - 1) if unsigned[0] == 0x81 else 1
        wire = b64encode(unsigned[:at] + signature + unsigned[at:])
        yield signature, b'{"transaction":["%s","base64"]%s' % (wire, parts[count + position])
