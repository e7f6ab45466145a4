"""A small store from each release, of simulated data, with all that could be read from it then.

`python -m ksp_pipeline_tests.releases` adds the current version's. A folder never changes after
its release.
"""

import hashlib
from pathlib import Path

from ksp_pipeline.archive.verify import verify
from ksp_pipeline.raw.slots import EVERY_SLOT
from ksp_pipeline.store.migrations import FOLDER
from ksp_pipeline_tests.building import sql

HERE = Path(__file__).parent
DUMP, BUNDLES, RECORD = "store.dump", "pruned", "record.json"
# Rows of these change when a bundle is restored, with the time at which it was.
DATED = ("bundles", "changes")


def migrations():
    return {it.name: hashlib.sha256(it.read_bytes()).hexdigest() for it in FOLDER.glob("*.sql")}


def view_columns(store):
    query = """select table_name::text, array_agg(column_name::text order by ordinal_position)
               from information_schema.columns where table_schema = 'ksp' group by 1 order by 1"""
    return dict(sql(store, query))


def readings(store, columns):
    """A digest of those columns of each view, of every variant's bytes, and of the canonicals."""
    found = {}
    for view, names in columns.items():
        listed = ", ".join(f'"{name}"' for name in names)
        rows = sql(store, f"select row({listed})::text from ksp.{view}")
        found[view] = _digest(text.encode() for (text,) in rows)
    stored = store.audit.inspect(EVERY_SLOT)
    found["every variant"] = _digest(it.payload for slot in stored for it in slot.members.values())
    found["ksp verify"] = verify(store, EVERY_SLOT).digest
    return found


def _digest(items):
    items = sorted(items)
    return f"{len(items)} {hashlib.sha256(bytes(1).join(items)).hexdigest()}"
