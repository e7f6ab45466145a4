-- What is built from stored transactions on request: the address index and the plain tables.

-- One row for each that exists. Its builders queue on this row.
create table derived (
    name     text primary key check (name in ('addresses', 'tables')),
    no_votes boolean not null,
    accounts text[],
    sequence bigint not null, -- `stale` takes in the feed up to here
    built    int8multirange not null default '{}',
    stale    int8multirange not null default '{}',
    short    int8multirange not null default '{}' -- built from blocks that lacked transactions
);

-- Slots whose canonical transactions may have changed. Of the kinds named here, a commit that
-- lists no transaction and writes no history only adds coverage, a witness or a lesser variant.
create function rewritten(after bigint) returns int8multirange stable security definer
    return (
        select coalesce(range_agg(run), '{}') from change, unnest(slots) run
        where sequence > after and not (
            kind in ('asked', 'attested', 'delivery') and transactions = 0 and history_entries = 0)
    );

create view derivation as
select name, no_votes, accounts, built, now.stale, short - now.stale as short
from derived d, lateral (select (d.stale + rewritten(d.sequence)) * built as stale offset 0) now;

create view ksp.derived_coverage as
select name, lower(run) as first_slot, upper(run) - 1 as last_slot, states.state
from derivation, unnest(built) part,
     lateral (select int8multirange(part) - stale as rest) fresh,
     unsettled(no_votes, accounts, part) gap,
     spans(no_votes, accounts, '{proven}', part) proven,
     spans(no_votes, accounts, '{pruned}', part) pruned,
     lateral (values
         ('stale', int8multirange(part) * stale),
         ('gap', rest * gap),
         ('short', rest * short - gap),
         ('proven', rest * proven - gap - short),
         ('pruned', rest * pruned - proven - gap - short),
         ('attested', rest - proven - pruned - gap - short)
     ) states (state, runs),
     unnest(states.runs) run;

-- The address index, in chunks of slots. A key is a 32-bit digest of an address, so a hit is
-- confirmed against the transaction. Many keys share a row, whose overhead would outweigh them.
create table posting_chunk (
    first_slot bigint primary key,
    buckets    integer not null
);

create table posting (
    first_slot bigint not null,
    bucket     integer not null,
    keys       integer[] not null,
    places     bytea[] not null, -- for each key, little-endian u32s: slot in the chunk, then number
    primary key (first_slot, bucket)
);

-- The plain tables.
create table plain_transaction (
    slot              bigint not null,
    number            integer not null,
    index             bigint,
    signature         text not null,
    success           boolean,
    error             text,
    accounts_complete boolean not null,
    unrecorded        text[] not null,
    unread            text[] not null,
    primary key (slot, number)
);
create index on plain_transaction using hash (signature);

create table plain_account (
    slot         bigint not null,
    number       integer not null,
    position     integer not null,
    account      text collate "C" not null,
    signer       boolean not null,
    writable     boolean not null,
    loaded       boolean not null,
    pre_balance  numeric,
    post_balance numeric
);
create index on plain_account (slot, number);
create index on plain_account (account);

create table plain_instruction (
    slot           bigint not null,
    number         integer not null,
    position       integer not null,
    inner_position integer,
    stack_height   bigint,
    program        text collate "C",
    accounts       text[] not null,
    data           bytea not null
);
create index on plain_instruction (slot, number);
create index on plain_instruction (program);

create table plain_log (
    slot     bigint not null,
    number   integer not null,
    position integer not null,
    message  text not null, -- with U+FFFD for NUL, which text cannot hold
    exact    bytea          -- only where that happened
);
create index on plain_log (slot, number);

create table plain_token_balance (
    slot     bigint not null,
    number   integer not null,
    moment   text not null,
    position integer not null,
    account  text collate "C",
    mint     text collate "C" not null,
    owner    text collate "C",
    program  text collate "C",
    amount   numeric not null,
    decimals integer not null
);
create index on plain_token_balance (slot, number);
create index on plain_token_balance (mint);
create index on plain_token_balance (owner);

-- Checked once a query, not once a row: a stale slot may lack the very rows that are asked for.
create function ksp.require_fresh_tables() returns boolean
language plpgsql stable security definer set search_path = ksp_store, pg_temp as $$
declare
    outdated int8multirange;
begin
    select stale into outdated from derivation where name = 'tables';
    if not found then
        raise exception 'the plain tables are not built' using hint = 'Run `ksp index build tables`.';
    elsif outdated <> '{}'
          and not coalesce(nullif(current_setting('ksp.allow_stale', true), '')::boolean, false) then
        raise exception 'the plain tables are stale between slots % and %',
                        lower(outdated), upper(outdated) - 1
            using hint = 'Run `ksp index refresh`, or SET ksp.allow_stale = on to read them as they are.';
    end if;
    return true;
end $$;

create view ksp.outcomes as
select signature, slot, index, success, error, accounts_complete, unrecorded, unread
from plain_transaction where ksp.require_fresh_tables();

create view ksp.accounts as
select signature, slot, index, success, position, account, signer, writable, loaded,
       pre_balance, post_balance
from plain_transaction join plain_account using (slot, number) where ksp.require_fresh_tables();

create view ksp.instructions as
select signature, slot, index, success, position, inner_position, stack_height, program,
       accounts, data
from plain_transaction join plain_instruction using (slot, number) where ksp.require_fresh_tables();

create view ksp.logs as
select signature, slot, index, success, position, message,
       coalesce(exact, convert_to(message, 'UTF8')) as message_bytes
from plain_transaction join plain_log using (slot, number) where ksp.require_fresh_tables();

create view ksp.token_balances as
select signature, slot, index, success, moment, position, account, mint, owner, program,
       amount, decimals
from plain_transaction join plain_token_balance using (slot, number)
where ksp.require_fresh_tables();
