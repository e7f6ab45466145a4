-- Dagster's own tables go here when KSP is given a server, where it may not create a database.
create schema ksp_dagster;

-- One row for each Dagster run under way. Its process counts up; a count that stands still is dead.
create table heartbeat (
    run   text primary key,
    beats bigint not null default 0
) with (fillfactor = 20);

-- Whether Dagster's live sensor is turned on, so that an absent worker can be told from none wanted.
create table live_switch (
    only_row boolean primary key default true check (only_row),
    wanted   boolean not null default false
);
insert into live_switch default values;
