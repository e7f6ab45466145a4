-- Campaigns, and where each gap stands with automatic repair.

create table campaign (
    id         integer generated always as identity primary key,
    state      text not null default 'running',
    runs       text[] not null default '{}',
    started_at timestamptz not null default now(),
    updated_at timestamptz not null default now(),
    request    jsonb not null, -- names endpoints by id, never by URL
    signatures text[] not null,
    progress   jsonb not null default '{}',
    result     jsonb
) with (fillfactor = 70);

-- The slots that a campaign may ask for.
create table campaign_work (
    campaign integer not null,
    scope    text not null,
    slots    int8range not null,
    proof    boolean not null
);
create index on campaign_work (campaign);

-- A running campaign holds an advisory lock on its id, which ends with its process.
create view running_campaign as
select objid::bigint::integer as id from pg_locks
where locktype = 'advisory' and granted and objsubid = 2 and classid = hashtext('ksp campaign')::oid
  and database = (select oid from pg_database where datname = current_database());

create view ksp.campaigns as
select id,
       case when id in (select id from running_campaign)
            then case state when 'cancelled' then 'cancelling' else state end
            else case state when 'running' then 'killed' else state end
       end as state,
       runs, started_at, updated_at,
       array(select distinct scope from campaign_work where campaign = id order by 1) as scopes,
       request, cardinality(signatures) as signature_count, progress, result
from campaign;

-- The largest gap that automatic repair takes on, as it last found it in the settings.
create table repair_cap (
    only_row boolean primary key default true check (only_row),
    slots    bigint not null default 10000
);
insert into repair_cap default values;

-- Slots whose gaps wait, or are parked. The rows of one scope never overlap.
create table setback (
    scope    text not null,
    slots    int8multirange not null,
    attempts integer not null,
    due_at   timestamptz,
    parked   text -- the reason
);

create function release_gaps(scope text, slots int8range) returns void
begin atomic
    select pg_advisory_xact_lock(hashtext('ksp setback'), 0);
    update setback s set slots = s.slots - int8multirange(release_gaps.slots)
    where s.scope = release_gaps.scope and s.slots && release_gaps.slots;
    delete from setback s where isempty(s.slots);
end;

create function count_repair(gap_scope text, gap_slots int8range, delays double precision[])
returns void language plpgsql set search_path from current as $$
declare
    made integer;
begin
    select coalesce(max(attempts), 0) + 1 into made from setback
    where scope = gap_scope and slots && gap_slots;
    perform release_gaps(gap_scope, gap_slots);
    -- Rows whose gaps have closed would otherwise pile up.
    delete from setback s using scope
    where scope.id = s.scope and s.attempts > 0
      and not s.slots && unsettled(scope.no_votes, scope.accounts, range_merge(s.slots));
    insert into setback values (
        gap_scope, int8multirange(gap_slots), made, now() + make_interval(secs => delays[made]),
        case when delays[made] is null then 'automatic repair has used up its attempts' end);
end $$;

-- What a person stopped must not download itself.
create function finish_campaign(finished integer, ending text, last_progress jsonb, outcome jsonb)
returns void language plpgsql set search_path from current as $$
declare
    part campaign_work;
begin
    update campaign
    set state = case when state = 'cancelled' and ending <> 'complete' then state else ending end,
        updated_at = now(),
        progress = coalesce(last_progress, progress), result = coalesce(outcome, result)
    where id = finished returning state into ending;
    for part in select * from campaign_work where campaign = finished loop
        perform release_gaps(part.scope, part.slots);
        if ending in ('cancelled', 'interrupted') then
            insert into setback values (part.scope, int8multirange(part.slots), 0, null,
                                        format('campaign %s was %s', finished, ending));
        end if;
    end loop;
end $$;

create view ksp.gaps as
with busy as materialized (
    select scope, range_agg(slots) as slots from campaign_work
    where campaign in (select id from running_campaign) group by scope
), held as materialized (
    select scope, range_agg(run) as slots from setback, unnest(slots) run group by scope
), whole as (
    select g.scope, int8multirange(int8range(first_slot, last_slot, '[]')) as slots,
           coalesce(busy.slots, '{}') as busy, coalesce(held.slots, '{}') as held,
           case when last_slot - first_slot >= cap.slots
                then format('it is over the cap of %s slots', cap.slots) end as oversize
    from gap g left join busy using (scope) left join held using (scope), repair_cap cap
)
select whole.scope, lower(run) as first_slot, upper(run) - 1 as last_slot,
       case when fetching then 'fetching' when reason is not null then 'parked'
            when due_at > now() then 'waiting' else 'due'
       end as state,
       reason, attempts, case when reason is null then due_at end as next_attempt_at
from whole, lateral (
    select whole.slots * busy, true, null::text, 0, null::timestamptz
    union all
    select whole.slots - busy - held, false, oversize, 0, null
    union all
    select whole.slots * s.slots - busy, false, coalesce(s.parked, oversize), s.attempts, s.due_at
    from setback s where s.scope = whole.scope and s.slots && whole.slots
) part (runs, fetching, reason, attempts, due_at), unnest(runs) run;
