"""Merges a bundle's coverage with the Store's, once all its rows are back."""

from ksp_pipeline.raw.slots import SlotRange
from ksp_pipeline.store.ranges import multirange_text, range_text
from ksp_pipeline.store.records import AWAY, Record
from ksp_pipeline.store.writing import Write


def merge_coverage(record: Record, slots: SlotRange, bundle: str, write: Write) -> None:
    """The bundle's proofs stand only as far as the canonical blocks still bear them out."""
    execute = write.connection.execute
    execute("select from tally for update")
    still_pruned = execute(
        """select scope, kind, (range_agg(int8range(first_slot, last_slot, '[]'))
                                * int8multirange(%s::int8range))::text
           from span where kind = any(%s) group by scope, kind""",
        (range_text(slots), AWAY),
    ).fetchall()
    for kind in AWAY:
        execute("select remove_span(%s, %s)", (kind, range_text(slots)))
    add = "select add_span(%(id)s, %(kind)s, lower(run), upper(run) - 1) from unnest({}) run"
    back: dict[str, list[tuple[int, int]]] = {}
    for span in record["span"]:
        execute(
            "insert into scope values (%(id)s, %(no_votes)s, %(accounts)s) on conflict do nothing",
            span,
        )
        runs = "%(slots)s::int8multirange"
        if span["kind"] == "proven":
            runs += " * linked(%(id)s, %(range)s)"
        if span["kind"] != "asked":
            back.setdefault(span["id"], []).extend(span["slots"])
        execute(
            add.format(runs),
            span | {"slots": multirange_text(span["slots"]), "range": range_text(slots)},
        )
    for scope, kind, pruned in still_pruned:
        execute(
            add.format("%(was)s::int8multirange - %(back)s::int8multirange"),
            {"id": scope, "kind": kind, "was": pruned}
            | {"back": multirange_text(back.get(scope, ()))},
        )
    write.connection.cursor().executemany(
        """insert into chain_break values (%(slot)s, %(parent_slot)s, %(cause)s, %(excepted)s)
           on conflict (slot) do update set excepted = true
           where excluded.excepted
             and (chain_break.parent_slot, chain_break.cause)
                 = (excluded.parent_slot, excluded.cause)""",
        record["chain_break"],
    )
    # A block that was decided since may have mended one.
    write.journal.relinked.update(it["slot"] for it in record["chain_break"])
    execute(
        """insert into bundle values (%s, %s, %s, null, now())
           on conflict (name) do update set restored_at = now()""",
        (bundle, *slots),
    )
    write.journal.touched.add(slots)
