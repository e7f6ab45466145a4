-- Healing and retention. What verification finds is in the table `damage`.

-- The members that healing need not ask an endpoint about: they are whole, or it has answered.
create table heal_ask (
    slot     bigint not null,
    endpoint text not null,
    members  int4multirange not null,
    primary key (slot, endpoint)
);

-- One row for each bundle that this archive has been pruned to, or restored from.
create table bundle (
    name        text primary key,
    first_slot  bigint not null,
    last_slot   bigint not null,
    pruned_at   timestamptz,
    restored_at timestamptz
);

create view ksp.bundles as select name, first_slot, last_slot, pruned_at, restored_at from bundle;

create view ksp.damage as select slot, kind, found_at from damage;

-- What the canonical blocks prove of these slots for a scope, whatever the spans say.
create function linked(scope text, slots int8range) returns int8multirange stable
    return (
        select coalesce(range_agg(
            int8range(least(parent_slot + 1, slot), slot + (scope = any(scopes))::int) * slots), '{}')
        from block
        where canonical and slot >= lower(slots) and slot <= coalesce(
            (select min(slot) from block where slot >= upper(slots) and canonical), upper(slots))
    );

-- How each canonical block in these slots stands to the one stored before it.
create function links(slots int8range)
returns table (slot bigint, earlier_slot bigint, joined boolean, broken boolean) stable
begin atomic
    select b.slot, e.slot,
           coalesce((e.slot, e.blockhash) = (b.parent_slot, b.previous_blockhash), false),
           coalesce(e.slot >= b.parent_slot
                    and (e.slot, e.blockhash) <> (b.parent_slot, b.previous_blockhash), false)
    from block b left join lateral (
        select slot, blockhash from block e
        where e.canonical and e.slot < b.slot order by e.slot desc limit 1
    ) e on true
    where b.canonical and b.slot >= lower(slots) and b.slot < upper(slots);
end;

-- A key that a remaining variant has too, of its identity or a colliding one, then leads there.
create function delete_homes(slots int8range, numbers int4multirange) returns void
begin atomic
    with gone as (delete from locator where slot <@ slots and number <@ numbers returning key)
    insert into locator select distinct on (key) key, slot, number
    from variant join gone using (key) order by key, slot, number;
end;

-- Expects the caller to hold the tally row, and to take the open ones off it.
create function delete_cases(keys bigint[], signatures bytea[]) returns bigint
begin atomic
    with gone as (
        delete from conflict_case c using unnest(keys, signatures) it (key, signature)
        where c.key = it.key and c.signature is not distinct from it.signature
        returning group_id, open
    ), counted as (
        update case_group g set cases = g.cases - n.cases, open_cases = g.open_cases - n.open_cases
        from (select group_id, count(*) as cases, count(*) filter (where open) as open_cases
              from gone group by 1) n
        where g.id = n.group_id
    )
    select count(*) from gone where open;
end;
