"""The end of a run: the faults stop, and the archive must come to equal the true chain."""

from hashlib import sha256

from solders.signature import Signature

from ksp_pipeline_tests.soak import require
from ksp_pipeline_tests.soak.processes import PATIENCE, wait_for
from ksp_pipeline_tests.soak.storm import true_block_decision
from ksp_pipeline_tests.soak.world import FIRST, HONEST, UNRELIABLE

_ROUNDS = 4
"""Of repair. Each decision about a block can uncover slots for the next to fetch."""


def calm(system):
    system.note("the faults stop")
    for name in UNRELIABLE:
        system.world.mend(name)
    system.configure(timeout=60)
    while system.running:
        command = system.running[0]
        if command.arguments[0] == "live":
            wait_for(lambda it=command: it.said or it.status is not None, PATIENCE)
            command.terminate()
        system.finish(command)

    everything = f"{FIRST}..{system.world.chain.tip}"
    if system.audit().bundles:
        system.run("restore", f"{FIRST}..{FIRST + 1_000}", statuses=(0, 3))
    require(not system.audit().pruned, "recovery", "a bundle is still not restored")
    _close_gaps(system)

    system.run("backfill", everything, "--refetch", f"--rpc={HONEST}", statuses=(0, 3))
    _close_gaps(system)
    _decide_for_the_truth(system)
    blocks = map(system.truth.block, system.world.chain.slots())
    true = [entry.payload for block in blocks for entry in block.entries]
    exported = system.run("export", everything).out.splitlines()
    require(exported == true, "recovery", "the export is not the true chain")
    system.run("verify", everything)


def _close_gaps(system):
    for _ in range(_ROUNDS):
        if not system.audit().gaps:
            return
        system.run("repair", *(f"--rpc={name}" for name in UNRELIABLE), statuses=(0, 3))
        for case in system.audit().cases:
            if case.open and not case.signature:
                if not true_block_decision(system, case.slot):
                    # Every copy is false, and only a person would think of asking again.
                    system.run("backfill", case.slot, "--refetch", f"--rpc={HONEST}", statuses=(3,))
                    system.audit()
                system.run("conflicts", *true_block_decision(system, case.slot), "--by=operator")
    gaps = [tuple(it) for it in system.audit().gaps]
    require(not gaps, "recovery", f"gaps stay open with no fault left: {gaps}")


def _decide_for_the_truth(system):
    if any(case.open for case in system.picture.cases):
        system.run("conflicts", "bulk", "prefer", f"--endpoint={HONEST}", "--yes", "--by=operator")
    for signature, copy in system.audit().listed.items():
        if copy.payload != (true := system.truth.payload(copy)):
            hash_ = sha256(true).hexdigest()
            system.run("conflicts", "promote", Signature(signature), hash_, "--by=operator")
    still_open = [it.slot for it in system.audit().cases if it.open]
    require(not still_open, "recovery", f"cases stay open in slots {still_open}")
