"""Short ways to put data in a Store, and to see what it holds."""

import time

import orjson
import psycopg

from ksp_pipeline.ingest.fetcher import Fetcher
from ksp_pipeline.ingest.proof import Proof
from ksp_pipeline.raw.canonical import canonicalize
from ksp_pipeline.raw.delivery import Delivery, Provenance
from ksp_pipeline.raw.results import read_block, split_fields
from ksp_pipeline.raw.scope import ALL
from ksp_pipeline.raw.slots import EVERY_SLOT, SlotRange
from ksp_pipeline.transport.endpoints import Endpoint
from ksp_pipeline_tests.reference import block_bytes


def provenance(endpoint, method):
    return Provenance("test", endpoint, "http", method, "backfill", "run", time.time(), 1)


def block_delivery(slot, block, endpoint="a", scope=ALL):
    """`block` is a `getBlock` result."""
    header, transactions = read_block(slot, split_fields(orjson.dumps(block)), scope)
    return Delivery(slot, provenance(endpoint, "getBlock"), transactions, header, scope)


def loose_delivery(slot, entry, endpoint="a", index=None, block_time=None):
    source = provenance(endpoint, "getTransaction")
    return Delivery(slot, source, [canonicalize(entry, index)], block_time=block_time)


def endpoints(*providers, **settings):
    """Named a, b, c and so on, in order of priority."""
    return [
        Endpoint(**{"url": it.url, "id": "abcdefgh"[rank], "priority": rank, **settings}).resolved()
        for rank, it in enumerate(providers)
    ]


def acquire(store, providers, first, last, scope=ALL, **options):
    """Fetches and proves a range in this process, and returns the verdict."""
    with Fetcher(store, endpoints(*providers), "run") as fetcher:
        Proof(fetcher, SlotRange(first, last), scope, "backfill").acquire(**options)
    return store.coverage.verdict(scope, SlotRange(first, last))


def stored_bytes(store, slots=EVERY_SLOT):
    held = (it for page in store.reads.pages(slots) for it in page.unpacked())
    return [content.payload for it in held for content in it.contents]


def true_bytes(chain, first, last):
    blocks = filter(None, map(chain.block, range(first, last + 1)))
    return [payload for block in blocks for payload in block_bytes(block)]


def sql(store, query, *parameters):
    """As a user would run it, with no search path."""
    with psycopg.connect(store.url, autocommit=True) as connection:
        cursor = connection.execute(query, parameters or None)
        return cursor.fetchall() if cursor.description else None
