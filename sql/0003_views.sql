-- What people read. docs/sql.md describes each of these.
create schema ksp;

create function ksp.base58(bytes bytea) returns text
language plpgsql immutable strict parallel safe as $$
declare
    alphabet constant text := '123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz';
    ten_digits constant numeric := 430804206899405824;
    -- Padded to whole words of seven bytes, which fit a bigint.
    hex text := lpad(encode(bytes, 'hex'), (length(bytes) + 6) / 7 * 14, '0');
    number numeric := 0;
    word bigint;
    digits text := '';
begin
    for at in 1..length(hex) by 14 loop
        number := number * 72057594037927936 + ('x' || substr(hex, at, 14))::bit(56)::bigint;
    end loop;
    while number > 0 loop
        word := mod(number, ten_digits);
        number := div(number, ten_digits);
        for pair in 1..5 loop
            digits := substr(alphabet, (word / 58 % 58)::int + 1, 1)
                      || substr(alphabet, (word % 58)::int + 1, 1) || digits;
            word := word / 3364;
        end loop;
    end loop;
    return repeat('1', length(bytes) - length(ltrim(bytes, '\x00'::bytea))) || ltrim(digits, '1');
end $$;

create function ksp.unbase58(digits text) returns bytea
language plpgsql immutable strict parallel safe as $$
declare
    alphabet constant text := '123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz';
    number numeric := 0;
    bytes bytea := '';
begin
    if length(digits) > 1000 or ltrim(digits, alphabet) <> '' then
        raise exception 'not base58, or over 1,000 characters: %', left(digits, 100)
            using errcode = 'invalid_parameter_value';
    end if;
    for at in 1..length(digits) loop
        number := number * 58 + (strpos(alphabet, substr(digits, at, 1)) - 1);
    end loop;
    while number > 0 loop
        bytes := substr(int8send(mod(number, 72057594037927936)::bigint), 2) || bytes;
        number := div(number, 72057594037927936);
    end loop;
    return decode(repeat('00', length(digits) - length(ltrim(digits, '1'))), 'hex')
           || ltrim(bytes, '\x00'::bytea);
end $$;

create function version_text(version smallint) returns text immutable parallel safe
    return case version when -1 then 'legacy' else version::text end;

-- Every stored variant of a transaction, one a row.
create view member as
select s.slot, s.first_number + m.position::int - 1 as number,
       substr(s.signatures, m.position::int * 64 - 63, 64) as signature,
       m.index_shift + m.position as index, version_text(m.version) as version,
       m.success, m.vote, m.fee, m.compute_units, s.block_time
from (select *, to_timestamp(slot_time(slot)) as block_time from segment) s,
     unnest(s.index_shifts, s.versions, s.successes, s.votes, s.fees, s.compute_units)
     with ordinality m (index_shift, version, success, vote, fee, compute_units, position);

create view ksp.transactions as
select ksp.base58(signature) as signature, slot, index, block_time, version, success, vote, fee,
       compute_units, signature as signature_bytes
from member m
where not exists (
    select from variant v where (v.slot, v.number) = (m.slot, m.number) and (sidelined or not canonical)
);

create function ksp.transaction(signature text) returns setof ksp.transactions
language plpgsql stable strict rows 1 security definer
set search_path = ksp_store, pg_temp set plan_cache_mode = force_custom_plan as $$
declare
    bytes constant bytea := ksp.unbase58(btrim(signature));
    place record;
begin
    select * into place from find_place(bytes, locator_key(bytes));
    return query
        select btrim($1), s.slot, s.index_shifts[n] + n, to_timestamp(place.block_time),
               version_text(s.versions[n]), s.successes[n], s.votes[n], s.fees[n],
               s.compute_units[n], bytes
        from segment s, lateral (select place.number - s.first_number + 1) member (n)
        where s.slot = place.slot
          and case when n between 1 and s.member_count
                   then substr(s.signatures, n * 64 - 63, 64) = bytes end;
end $$;

create view ksp.block_variants as
select slot, encode(hash, 'hex') as hash, canonical, passed_over, blockhash, previous_blockhash,
       parent_slot, to_timestamp(block_time) as block_time, block_height, transaction_count, scopes,
       array(select distinct endpoint from delivery d
             where d.slot = b.slot and d.block_hash = b.hash order by 1) as witnesses,
       convert_from(extras, 'UTF8')::json as extras
from block b;

create view ksp.blocks as
select slot, blockhash, previous_blockhash, parent_slot,
       to_timestamp(slot_time(slot)) as block_time, block_height, transaction_count, scopes,
       witnesses, extras
from ksp.block_variants where canonical and scopes <> '{}';

create view ksp.coverage as
with asked as (
    select scope.*, int8range(s.first_slot, s.last_slot, '[]') as slots
    from span s join scope on scope.id = s.scope where s.kind = 'asked'
)
select asked.id as scope, lower(run) as first_slot, upper(run) - 1 as last_slot, states.state
from asked,
     unsettled(no_votes, accounts, slots) gap,
     spans(no_votes, accounts, '{proven}', slots) proven,
     spans(no_votes, accounts, '{pruned}', slots) pruned,
     lateral (values
         ('gap', gap),
         ('proven', proven - gap),
         ('pruned', pruned - proven - gap),
         ('attested', int8multirange(slots) - proven - pruned - gap)
     ) states (state, runs),
     unnest(states.runs) run;

create view ksp.slots as
select c.scope, slot,
       case when c.state <> 'proven' then c.state
            when exists (select from block b where b.slot = each.slot and canonical) then 'stored'
            else 'skipped'
       end as state
from ksp.coverage c, generate_series(c.first_slot, c.last_slot) each (slot);

create view ksp.scopes as select id as scope, no_votes, accounts from scope;

create view ksp.chain_breaks as select slot, parent_slot, cause, excepted from chain_break;

create view ksp.observations as
select ksp.base58(m.signature) as signature, m.slot, m.number as variant_number,
       encode(v.hash, 'hex') as hash, coalesce(v.canonical, true) as canonical,
       d.provider, d.endpoint, d.protocol, d.method, d.origin, 'finalized' as commitment,
       d.scope, d.run, d.received_at, d.reply_bytes, d.source_time, m.signature as signature_bytes
from member m
join delivery d on d.slot = m.slot and d.members @> m.number
left join variant v on (v.slot, v.number) = (m.slot, m.number);

create view ksp.variants as
select ksp.base58(signature) as signature, slot, number as variant_number,
       encode(hash, 'hex') as hash, canonical, passed_over, sidelined,
       parents is not null as synthetic,
       array(select encode(parent, 'hex') from unnest(parents) parent) as parents,
       array(select distinct endpoint from delivery d
             where d.slot = v.slot and d.members @> v.number order by 1) as endpoints,
       signature as signature_bytes
from variant v;

create view ksp.cases as
select case when c.signature is null then 'block' else 'transaction' end as subject,
       ksp.base58(c.signature) as signature, c.slot,
       case when c.open then 'open' else 'resolved' end as status,
       g.classification, g.fields, g.endpoints, c.revision, c.opened_at, c.updated_at,
       c.signature as signature_bytes
from conflict_case c join case_group g on g.id = c.group_id;

create view ksp.history as
select h.id, h.recorded_at, case when signature is null then 'block' else 'transaction' end as subject,
       ksp.base58(signature) as signature, slot, action, actor, reason,
       encode(previous_hash, 'hex') as previous_hash, encode(chosen_hash, 'hex') as chosen_hash,
       coalesce(g.fields, '{}') as fields, coalesce(g.endpoints, '{}') as endpoints,
       signature as signature_bytes
from history h left join case_group g on g.id = h.group_id;

create view ksp.standing_decisions as
select id, field, preferred, other, actor, reason, created_at, revoked_by, revoked_at
from standing_decision;

create view ksp.changes as
select sequence, committed_at, kind, slots, transactions, history_entries from change;

create view ksp.provider_quality as
select endpoint, coalesce(e.blocks, 0) as blocks_served, coalesce(e.less_complete, 0) as less_complete,
       (select coalesce(sum(cases), 0)::bigint from case_group where endpoint = any(endpoints)) as conflicts,
       (select count(*) from denial d where d.endpoint = every.endpoint and (
            select d.slot in (b.slot, b.parent_slot) from block b
            where b.slot >= d.slot and b.canonical order by b.slot limit 1
       )) as false_skips,
       coalesce(t.requests, 0) as requests, coalesce(t.errors, 0) as errors,
       round((1000 * t.seconds / nullif(t.requests, 0))::numeric, 1)::float8 as mean_latency_ms,
       coalesce(t.reply_bytes, 0) as reply_bytes
from (select endpoint from endpoint_tally union select endpoint from throttle) every
left join endpoint_tally e using (endpoint) left join throttle t using (endpoint);
