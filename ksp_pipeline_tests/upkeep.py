"""An archive with something of everything in it, and ways to compare and to damage one."""

import copy
import subprocess

from ksp_pipeline.archive.verify import verify
from ksp_pipeline.raw.slots import EVERY_SLOT
from ksp_pipeline.simulator import rewrites
from ksp_pipeline.store.cluster.programs import find_programs
from ksp_pipeline_tests.building import block_delivery, loose_delivery, sql
from ksp_pipeline_tests.reading import OPERATOR, fill, promote

VIEWS = """transactions blocks block_variants coverage chain_breaks observations variants cases
           history"""
CORRUPT = "update ksp_store.segment set body = set_byte(body, 99, get_byte(body, 99) # 1)"


def postgres_client(program, *arguments):
    command = [find_programs().directory / program, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, "")


def rewritten(chain, slot, *changes):
    block = copy.deepcopy(chain.block(slot))
    for change in changes:
        change(block)
    return block


def fill_richly(store, chain):
    """Slots 110 to 119 get every kind of variant and decision, and an exception. None is open."""
    chain.edit(117, lambda block: block.update(previousBlockhash="1" * 32))
    lacking = [rewritten(chain, 111, rewrites.unrecorded(it)) for it in ("costUnits", "rewards")]
    store.commit([block_delivery(111, it, name) for it, name in zip(lacking, "bc", strict=True)])
    for transaction in block_delivery(111, chain.block(111)).transactions[:2]:
        store.decisions.merge(transaction.signature, OPERATOR)
    fill(store, chain, without=[111])
    for transaction in block_delivery(111, chain.block(111)).transactions[2:]:
        store.decisions.keep(transaction.signature, OPERATOR)
    store.commit([block_delivery(112, rewritten(chain, 112, rewrites.log_limit(60)), "b")])
    promote(store, chain, 113, 1, fee=7)
    short = rewritten(chain, 114, rewrites.too_few_transactions(at=1))
    store.commit([block_delivery(114, short, "b")])
    store.decisions.keep(114, OPERATOR)
    # One identity with a variant in each of two partitions.
    astray = loose_delivery(125, chain.block(115)["transactions"][0], "c", 0)
    store.commit([astray])
    store.decisions.keep(astray.transactions[0].signature, OPERATOR)
    store.decisions.except_break(117, OPERATOR)


def contents(store, without=("variant_number",)):
    """Every row that people can read, every variant's bytes, and the totals."""
    rows = {
        view: sql(
            store,
            f"select (to_jsonb(it) - %s::text[])::text from ksp.{view} it order by 1",
            list(without),
        )
        for view in VIEWS.split()
    }
    payloads = sorted(
        (found.slot, it.payload)
        for found in store.audit.inspect(EVERY_SLOT)
        for it in found.members.values()
    )
    groups = sql(store, "select * from ksp_store.case_group order by id")
    return rows | {"payloads": payloads, "totals": totals(store), "groups": groups}


def totals(store):
    query = "select transactions, blocks, single_witness_blocks, open_cases from ksp_store.tally"
    return sql(store, query)


def assert_sound(store):
    """Nothing is damaged, and the running totals are those that counting gives."""
    assert verify(store, EVERY_SLOT).findings == []
    assert totals(store) == sql(
        store,
        """select (select count(*) from ksp.transactions), (select count(*) from ksp.blocks),
                  (select count(*) from ksp.blocks where cardinality(witnesses) = 1),
                  (select count(*) from ksp.cases where status = 'open')""",
    )
