"""For each `ACTION N` on standard input: prunes or restores, and gets kill -9 after step N.

A step is an SQL statement, a commit or a change to the disk. It prints the child's exit code.
"""

import os
import signal
import sys
from itertools import count
from pathlib import Path

import psycopg

from ksp_pipeline.archive.prune import prune
from ksp_pipeline.archive.restore import restore
from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.facade import Store

STEPS = [
    (psycopg.Cursor, "execute"),
    (psycopg.Cursor, "executemany"),
    (psycopg.Transaction, "__exit__"),
    *((os, name) for name in ("mkdir", "fsync", "rename", "replace", "unlink")),
]


def die_after(last):
    steps = count(1)

    def counted(function):
        def call(*arguments, **options):
            result = function(*arguments, **options)
            if next(steps) == last:
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return call

    for owner, name in STEPS:
        setattr(owner, name, counted(getattr(owner, name)))


if __name__ == "__main__":
    url, folder, *ends = sys.argv[1:]
    for action, step in map(str.split, sys.stdin):
        if not (child := os.fork()):
            store = Store(url)
            die_after(int(step))
            work = {"prune": prune, "restore": restore}[action]
            list(work(store, Path(folder), SlotRange(*map(int, ends))))
            os._exit(0)
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
