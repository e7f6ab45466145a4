"""What a careful engineer would write in an afternoon: httpx, orjson and binary COPY into jsonb.

It gets every core, commits once a block, and keeps the garbage collector out of its loop. It
canonicalizes nothing, proves nothing and records no provenance.
"""

import gc
import multiprocessing
import os
import sys
from base64 import b64decode

import httpx
import orjson
import psycopg
from psycopg.types.json import set_json_dumps

SCHEMA = """
    create table transactions (
        signature bytea primary key, slot bigint not null, index integer not null,
        block_time bigint, payload jsonb not null);
    create index on transactions (slot)"""
_OPTIONS = {"encoding": "base64", "maxSupportedTransactionVersion": 1, "rewards": True}


def load(database_url, rpc_url, slots):
    gc.disable()
    with httpx.Client(timeout=60) as client, psycopg.connect(database_url) as connection:
        set_json_dumps(orjson.dumps, connection)
        for slot in slots:
            request = {"jsonrpc": "2.0", "id": 1, "method": "getBlock", "params": [slot, _OPTIONS]}
            block = orjson.loads(client.post(rpc_url, json=request).content)["result"]
            with connection.cursor().copy("copy transactions from stdin (format binary)") as copy:
                copy.set_types(["bytea", "int8", "int4", "int8", "jsonb"])
                for index, entry in enumerate(block["transactions"]):
                    signature = b64decode(entry["transaction"][0][:88])[1:65]
                    copy.write_row((signature, slot, index, block["blockTime"], entry))
            connection.commit()


if __name__ == "__main__":
    database_url, rpc_url, first, last = *sys.argv[1:3], *map(int, sys.argv[3:])
    with psycopg.connect(database_url) as connection:
        connection.execute(SCHEMA)
    # Twice the cores, so that none idles while a process waits for a reply or a commit.
    count = 2 * os.cpu_count()
    shares = [(database_url, rpc_url, range(first + n, last + 1, count)) for n in range(count)]
    with multiprocessing.get_context("fork").Pool(count) as pool:
        pool.starmap(load, shares)
