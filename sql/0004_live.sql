-- The live worker's latest snapshot.
create table worker (
    only_row boolean primary key default true check (only_row),
    backend  integer not null, -- the connection that wrote it, which holds the worker's lock
    frontier bigint,           -- the last slot that any run has asked for
    snapshot json not null
) with (fillfactor = 10);

create view worker_state as
select snapshot, exists (
    select from pg_locks
    where locktype = 'advisory' and granted and pid = backend
      and classid = hashtext('ksp worker')::oid
      and database = (select oid from pg_database where datname = current_database())
) as locked
from worker;

create view ksp.worker as
select snapshot->>'run' as run,
       (snapshot->>'time')::timestamptz as updated_at,
       case when lost then 'Faulted' else snapshot->>'state' end as state,
       case when lost then 'Unhealthy' else snapshot->>'health' end as health,
       case when lost then 'lost' else snapshot->>'error' end as error,
       (snapshot->>'tip')::bigint as tip,
       (snapshot->>'complete_to')::bigint as complete_to,
       (snapshot->>'lag_seconds')::double precision as lag_seconds,
       snapshot::jsonb as snapshot
from worker_state,
     lateral (select not locked and snapshot->>'state' not in ('Stopped', 'Faulted') as lost) it;
