-- What the engine and the views share. Ranges are half-open; first and last slots are included.
-- Those that views call run with their owner's rights, so that a reader needs none on the tables.

create function locator_key(signature bytea) returns bigint stable strict
    return (
        select ('x' || encode(substr(sha256(locator_secret || signature), 1, 8), 'hex'))::bit(64)::bigint
        from archive
    );

-- The place of a signature's canonical variant. The caller confirms the signature found there.
create function locate(signature bytea, key bigint) returns table (slot bigint, number integer) stable
begin atomic
    select slot, number from (
        select 1 as rank, slot, number from variant v
        where v.key = locate.key and v.signature = locate.signature and v.canonical
        union all
        select 2, slot, number from locator l where l.key = locate.key
    ) found order by rank limit 1;
end;

-- The canonical block's time, or else the one that came with a loose transaction.
create function slot_time(slot bigint) returns bigint stable security definer
    return coalesce(
        (select block_time from block b where b.slot = slot_time.slot and canonical),
        (select block_time from delivery d
         where d.slot = slot_time.slot and block_hash is null and block_time is not null
         order by received_at limit 1)
    );

-- A lookup by signature. Planning costs more than these probes, so their plan is kept, which is
-- safe since they touch no partition. The caller confirms the signature found there.
create function find_place(signature bytea, key bigint)
returns table (slot bigint, number integer, block_time bigint)
language plpgsql stable rows 1 set plan_cache_mode = force_generic_plan as $$
begin
    return query
        select p.slot, p.number, coalesce(
            (select b.block_time from block b where b.slot = p.slot and b.canonical), slot_time(p.slot))
        from locate(signature, key) p;
end $$;

-- Attaching, unlike creating a partition in place, does not wait for readers and writers.
create function ensure_partition(first_slot bigint, width integer) returns void
language plpgsql set search_path from current as $$
declare
    name text := 'segment_' || first_slot;
begin
    lock table only segment in share update exclusive mode;
    if not exists (select from pg_tables where schemaname = current_schema and tablename = name) then
        execute format('create table %I (like segment including all)', name);
        execute format('alter table segment attach partition %I for values from (%s) to (%s)',
                       name, first_slot, first_slot + width);
    end if;
end $$;

-- Coverage. The three functions that change it expect the caller to hold the tally row.

create function add_span(scope text, kind text, first_slot bigint, last_slot bigint) returns void
begin atomic
    with touching as (
        delete from span s
        where s.scope = add_span.scope and s.kind = add_span.kind
          and s.last_slot >= add_span.first_slot - 1 and s.first_slot <= add_span.last_slot + 1
        returning s.first_slot, s.last_slot
    )
    insert into span
    select add_span.scope, add_span.kind,
           least(min(t.first_slot), add_span.first_slot), greatest(max(t.last_slot), add_span.last_slot)
    from touching t;
end;

-- From every scope.
create function remove_span(kind text, slots int8range) returns void
begin atomic
    with touching as (
        delete from span s
        where s.kind = remove_span.kind and s.last_slot >= lower(slots) and s.first_slot < upper(slots)
        returning s.*
    )
    insert into span
    select t.scope, t.kind, lower(rest), upper(rest) - 1
    from touching t,
         unnest(int8multirange(int8range(t.first_slot, t.last_slot, '[]')) - int8multirange(slots)) rest;
end;

-- Prove these slots afresh from the canonical blocks. A block proves its own slot for the scopes
-- it was delivered for; a mere witness proves only the skipped slots before it.
create function prove_again(slots int8range) returns void
begin atomic
    select remove_span('proven', slots);
    select add_span(scope, 'proven', lower(run), upper(run) - 1)
    from (
        select coalesce(scope, 'all') as scope,
               range_agg(int8range(least(parent_slot + 1, slot), slot + (scope is not null)::int)) as runs
        from block left join unnest(scopes) scope on true
        where canonical and slot >= lower(slots) and slot <= coalesce(
            (select min(slot) from block where slot >= upper(slots) and canonical), upper(slots))
        group by 1
    ) proven, unnest(runs) run;
end;

-- Check the links into and out of the canonical blocks in these slots.
create function check_links(slots int8multirange) returns void
begin atomic
    with link as (
        select distinct b.slot, b.parent_slot,
               case when earlier.slot > b.parent_slot then 'a stored block lies after its parent'
                    when earlier.slot = b.parent_slot and earlier.blockhash <> b.previous_blockhash
                    then 'its parent has another hash'
               end as cause
        from unnest(slots) run, lateral (
            (select slot, parent_slot, previous_blockhash from block
             where canonical and slot >= lower(run) and slot < upper(run))
            union all
            (select slot, parent_slot, previous_blockhash from block
             where canonical and slot >= upper(run) order by slot limit 1)
        ) b left join lateral (
            select slot, blockhash from block e
            where e.canonical and e.slot < b.slot order by e.slot desc limit 1
        ) earlier on true
    ), mended as (
        delete from chain_break where slot in (select slot from link where cause is null)
    )
    insert into chain_break (slot, parent_slot, cause)
    select slot, parent_slot, cause from link where cause is not null
    -- An exception was recorded for one break, and does not excuse a different one.
    on conflict (slot) do update
        set parent_slot = excluded.parent_slot, cause = excluded.cause, excepted = false
        where (chain_break.parent_slot, chain_break.cause) <> (excluded.parent_slot, excluded.cause);
end;

-- Slots of these kinds, in any scope that keeps all that the described one keeps.
create function spans(no_votes boolean, accounts text[], kinds text[], slots int8range)
returns int8multirange stable security definer
    return (
        select coalesce(range_agg(int8range(s.first_slot, s.last_slot, '[]') * slots), '{}')
        from scope wider join span s on s.scope = wider.id
        where (spans.no_votes or not wider.no_votes)
          and (wider.accounts is null or wider.accounts @> spans.accounts)
          and s.kind = any(kinds) and s.last_slot >= lower(slots) and s.first_slot < upper(slots)
    );

-- Slots that blocks cover, but in doubt: an open block case, a broken link, or damage.
create function doubts(slots int8range) returns int8multirange stable
    return (
        select coalesce(range_agg(run * slots), '{}') from (
            select int8range(slot, slot, '[]') as run from conflict_case
            where open and signature is null and slot >= lower(slots) and slot < upper(slots)
            union all
            select int8range(parent_slot, slot, '(]') from chain_break
            where not excepted and slot >= lower(slots)
            union all
            select int8range(slot, slot, '[]') from damage
            where slot >= lower(slots) and slot < upper(slots)
        ) doubted
    );

-- Slots that would be gaps, had they been asked for.
create function unsettled(no_votes boolean, accounts text[], slots int8range)
returns int8multirange stable security definer
    return int8multirange(slots) - spans(no_votes, accounts, '{proven,attested,pruned}', slots)
           + doubts(slots);

create view gap as
select s.scope, lower(run) as first_slot, upper(run) - 1 as last_slot
from span s join scope on scope.id = s.scope,
     unnest(unsettled(scope.no_votes, scope.accounts, int8range(s.first_slot, s.last_slot, '[]'))) run
where s.kind = 'asked'
union all
select distinct 'all', slot, slot from damage
where not exists (select from span where kind = 'asked' and slot between first_slot and last_slot);

-- Rate limits. A request takes a turn, at most `horizon` seconds ahead, and one of the endpoint's
-- lanes. Lanes are advisory locks, so a process that dies frees its own. Live work looks further
-- ahead than bulk work, so it is served first, and it keeps a quarter of the lanes.
create function admit(
    id text, spacing double precision, lanes integer, taken integer[], live boolean,
    out lane integer, out wait double precision, out cooling boolean
) language plpgsql set search_path from current as $$
declare
    horizon constant double precision := case when live then 2 else 0.1 end;
    state throttle;
    moment double precision;
begin
    select * into state from throttle where endpoint = id for update;
    if not found then
        insert into throttle (endpoint) values (id) on conflict do nothing;
        select * into state from throttle where endpoint = id for update;
    end if;
    moment := date_part('epoch', clock_timestamp());
    cooling := state.cool_until > moment;
    wait := greatest(0, case when cooling then state.cool_until else state.next_at end - moment);
    if live and state.live_until < moment + 30 then
        update throttle set live_until = moment + 60 where endpoint = id;
    elsif not live and state.live_until > moment then
        lanes := greatest(1, lanes * 3 / 4);
    end if;
    if cooling then
        return;
    elsif wait > horizon then
        wait := wait - horizon;
        return;
    end if;
    for free in 1..lanes loop
        continue when free = any(taken);
        if pg_try_advisory_lock(hashtext('ksp lane ' || id), free) then
            lane := free;
            if spacing > 0 then
                update throttle set next_at = moment + wait + spacing where endpoint = id;
            end if;
            return;
        end if;
    end loop;
end $$;
