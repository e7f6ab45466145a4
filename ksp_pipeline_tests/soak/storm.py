"""The faulty part of a run: seeded steps, which start commands and do not wait for them."""

import time
from contextlib import closing
from functools import partial
from random import Random

import psycopg
from solders.signature import Signature

from ksp_pipeline.simulator import accounts
from ksp_pipeline_tests.soak.processes import wait_for
from ksp_pipeline_tests.soak.system import PARTITION_WIDTH
from ksp_pipeline_tests.soak.world import FIRST, UNRELIABLE

_STEPS = 36
_MOST_AT_ONCE = 4
_SOURCES = {
    "http-blocks": None,
    "ws-blocks": "ws_url",
    "ws-logs": "ws_url",
    "helius-transactions": "ws_url",
    "grpc-blocks": "grpc_url",
    "grpc-transactions": "grpc_url",
    "grpc-status": "grpc_url",
}
_WRITTEN_TABLES = ("locator", "locator", "segment", "delivery", "block", "tally", "span")


def storm(system, seed):
    rng = Random(f"{seed} storm")
    kinds = rng.sample(list(_SOURCES), rng.randint(1, 3))
    sources = [_source(system, rng.choice(UNRELIABLE), kind) for kind in kinds]
    system.configure(timeout=1, sources=sources)
    system.run("status")
    system.audit()
    _live(system, rng)
    for _ in range(12):
        _trouble(system, rng)
    for _ in range(2):
        _backfill(system, rng)
    for number, step in enumerate(rng.choices(list(_WEIGHTS), _WEIGHTS.values(), k=_STEPS)):
        # A step's own generator keeps the later steps the same, whatever this one finds.
        step(system, Random(f"{seed} step {number}"))
        system.world.chain.advance(rng.randint(0, 2))
        time.sleep(rng.random() * 0.1)
        # On a busy machine the steps slow down with the commands.
        wait_for(lambda: system.reap() or len(system.running) <= _MOST_AT_ONCE, 1)
        system.audit()


def _source(system, name, kind):
    url = system.world.url(name, _SOURCES[kind]) if _SOURCES[kind] else name
    return {"id": f"{name}.{kind}", "kind": kind, "url": url}


def _endpoints(rng, least=1):
    names = rng.sample(UNRELIABLE, max(least, rng.choice([1, 1, 2, 3])))
    return [f"--rpc={name}" for name in names]


def _range(system, rng):
    tip = system.world.chain.tip
    first = rng.randint(FIRST, tip - 4)
    return range(first, min(first + rng.randint(4, 30), tip) + 1)


def _text(slots):
    return f"{slots.start}..{slots.stop - 1}"


def _trouble(system, rng):
    system.note(system.world.trouble(rng))


def _respite(system, rng):
    system.world.mend(name := rng.choice(UNRELIABLE))
    system.note(f"{name} recovers")


def _backfill(system, rng):
    slots, account = _range(system, rng), f"--account={accounts.BUSY}"
    scope = rng.choice([[]] * 6 + [["--no-votes"], [account, "--proof"], [account]])
    route = rng.choice([[], [], ["--route=spread"], *[["--refetch"], ["--witnesses=2"]] * 3])
    if scope == [account]:
        route = []

    def promise():
        if scope != [account]:
            system.oracle.promised |= dict.fromkeys(slots, str(command))

    command = system.start(
        *("backfill", _text(slots), *scope, *route),
        *_endpoints(rng, least=2 if "--witnesses=2" in route else 1),
        processes=rng.choice([1] * 7 + [2]),
        succeeded=promise,
    )


def _repair(system, rng):
    system.start("repair", *_endpoints(rng))


def _heal(system, rng):
    system.start("heal", _text(_range(system, rng)), *_endpoints(rng, least=2))


def _verify(system, rng):
    system.start("verify", _text(_range(system, rng)), f"--against={rng.choice(UNRELIABLE)}")


def _live(system, rng):
    """Starts the worker, or drains the one that runs."""
    if workers := [it for it in system.running if it.arguments[0] == "live"]:
        if workers[0].said:  # Until then it may have no handler for the signal.
            system.note(f"kill -TERM {workers[0]}")
            workers[0].terminate()
        return
    worker = system.start("live", *_endpoints(rng, least=2), *rng.choice([[], [], ["--no-votes"]]))
    wait_for(lambda: "Running" in worker.said or worker.status is not None, 2)


def _prune(system, rng):
    """An open case keeps a partition in the Store, so the commonest are closed first."""
    held = sorted({slot for slot, _ in system.picture.copies}) or [FIRST]
    first = rng.choice(held) // PARTITION_WIDTH * PARTITION_WIDTH
    slots = range(first, first + rng.randint(1, 3) * PARTITION_WIDTH)
    prune = partial(system.start, "prune", _text(slots))
    if any(it.open and it.slot in slots for it in system.picture.cases):
        keep = ("conflicts", "bulk", "keep", "--field=meta.fee", f"--range={_text(slots)}", "--yes")
        system.start(*keep, succeeded=prune)
    else:
        prune()


def _restore(system, rng):
    if pruned := sorted(system.picture.pruned):
        system.start("restore", rng.choice(pruned))


def _decide(system, rng):
    """About a transaction the operator may well be wrong. About a block, never."""
    if not system.picture.cases:
        return
    case = rng.choice(system.picture.cases)
    if case.signature:
        hashes = sorted(it.hash for it in system.picture.identities[case.signature])
        promote = ["promote", rng.choice(hashes).hex()]
        action, *more = rng.choice([promote, promote, ["keep"], ["merge"], ["reopen"], ["restore"]])
        arguments = [action, Signature(case.signature), *more]
    elif not (arguments := true_block_decision(system, case.slot)):
        return
    reason = f"decision {rng.getrandbits(48):x}"
    system.start(
        *("conflicts", *arguments, "--by=operator", f"--reason={reason}"),
        succeeded=lambda: system.oracle.decided.update({reason: case.slot}),
    )


def true_block_decision(system, slot):
    """None while no honest copy is stored."""
    for row in system.picture.blocks:
        if row.slot == slot and system.truth.block(slot).is_copy(row):
            return ["promote", slot, row.hash.hex()]
    return None


def _decide_many(system, rng):
    one, other = rng.sample(UNRELIABLE, 2)
    arguments = rng.choice(
        [
            ["stand", "meta.fee", f"--prefer={one}", f"--over={other}"],
            ["bulk", "merge", "--yes"],
        ]
    )
    system.start("conflicts", *arguments, "--by=operator")


def _kill(system, rng):
    if system.running:
        command = rng.choice(system.running)
        if rng.random() < 0.25:
            system.note(f"kill -9 the workers of {command}")
            command.kill_a_worker()
        else:
            system.kill(command)


def _crash(system, rng):
    system.crash_postgres()


def _ambush(system, rng):
    """Holds a write at one of its tables, to kill it or Postgres half way through."""
    table = rng.choice(_WRITTEN_TABLES)
    waiting = "select from pg_locks where relation = %s::regclass and not granted"
    with closing(psycopg.connect(system.url, options="-c search_path=ksp_store")) as connection:
        connection.execute(f"lock {table} in share mode")
        system.note(f"writes to {table} are held")
        if rng.random() < 0.2:
            rng.choice([_restore, _decide])(system, rng)
        else:
            _backfill(system, rng)
        held = wait_for(lambda: connection.execute(waiting, (table,)).rowcount, 1)
        system.counts["writes cut short"] += bool(held)
        if rng.random() < 0.25:
            system.crash_postgres()
        else:
            for command in system.running:
                if command.arguments[0] != "live" or rng.random() < 0.3:
                    system.kill(command)


_WEIGHTS = {
    _trouble: 6,
    _respite: 1.5,
    _backfill: 8,
    _repair: 2,
    _heal: 1,
    _verify: 1,
    _live: 1.5,
    _prune: 2.5,
    _restore: 2,
    _decide: 5,
    _decide_many: 1,
    _kill: 1.5,
    _crash: 0.5,
    _ambush: 2,
}
