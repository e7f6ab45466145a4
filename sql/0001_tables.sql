-- The archive's own tables, in schema ksp_store. People read the views in schema ksp.
-- There are no foreign keys: one engine writes all of these, in one transaction.

-- What is fixed for the life of the archive. The first acquisition sets the network.
create table archive (
    only_row        boolean primary key default true check (only_row),
    network         text,
    genesis_hash    text,
    partition_width integer check (partition_width > 0),
    -- Secret, so that nobody can grind signatures whose locator keys collide.
    locator_secret  bytea not null default uuid_send(gen_random_uuid())
);
insert into archive default values;

-- Running totals. Every write ends by updating this row, which orders the change feed by commit
-- and serializes the changes to span, chain_break, case_group and endpoint_tally.
create table tally (
    only_row              boolean primary key default true check (only_row),
    sequence              bigint not null default 0,
    transactions          bigint not null default 0,
    blocks                bigint not null default 0,
    single_witness_blocks bigint not null default 0,
    open_cases            bigint not null default 0,
    auto_resolved         bigint not null default 0,
    promotions            bigint not null default 0
) with (fillfactor = 10);
insert into tally default values;

-- The change feed: one row a commit.
create table change (
    sequence        bigint primary key,
    committed_at    timestamptz not null default clock_timestamp(),
    kind            text not null,
    slots           int8multirange not null,
    transactions    integer not null,
    history_entries integer not null
);

-- Immutable. Each variant of a transaction is one member of one segment, and is numbered within
-- its slot. The arrays hold one element a member, in place of a row a transaction.
create table segment (
    slot          bigint not null,
    first_number  integer not null,
    member_count  integer not null,
    digest        bytea not null,
    index_shifts  bigint[] not null,   -- index less position, which is constant and packs to nothing
    versions      smallint[] not null, -- -1 is legacy
    successes     boolean[] not null,
    votes         boolean[] not null,
    fees          numeric[] not null,
    compute_units numeric[] not null,
    signatures    bytea not null,      -- 64 bytes a member
    body          bytea not null,      -- zstd
    primary key (slot, first_number)
) partition by range (slot);
alter table segment alter signatures set storage external, alter body set storage external;

-- The only index of all signatures: a keyed 8-byte digest, and the first variant stored under it.
-- A hit is confirmed against the full signature. Writers of one new identity meet on this key.
create table locator (
    key    bigint primary key,
    slot   bigint not null,
    number integer not null
);

-- Only for an identity that the locator cannot describe alone: it has several variants, came only
-- in a block that is not canonical, or shares its key with another signature.
create table variant (
    key         bigint not null,
    slot        bigint not null,
    number      integer not null,
    canonical   boolean not null,
    sidelined   boolean not null, -- delivered only in variants of the block that are not canonical
    passed_over boolean not null, -- by an operator or a standing decision
    signature   bytea not null,
    hash        bytea not null,
    parents     bytea[],          -- the hashes that a synthetic variant was merged from
    primary key (slot, number)
);
create index on variant (key);

-- One row for each differing account of a slot's block.
create table block (
    slot               bigint not null,
    parent_slot        bigint not null,
    block_time         bigint,
    block_height       bigint,
    transaction_count  integer not null,
    canonical          boolean not null,
    passed_over        boolean not null,
    hash               bytea not null,
    blockhash          text not null,
    previous_blockhash text not null,
    signatures_digest  bytea not null,
    scopes             text[] not null, -- those it was delivered for; none for a mere witness
    extras             bytea not null,  -- rewards and any other field, as canonical JSON
    primary key (slot, hash)
);

-- One answer of one endpoint: an observation of each member that it names.
create table delivery (
    slot        bigint not null,
    received_at timestamptz not null,
    source_time timestamptz,
    reply_bytes bigint not null,
    block_time  bigint,
    provider    text not null,
    endpoint    text not null,
    protocol    text not null,
    method      text not null,
    origin      text not null,
    run         text not null,
    scope       text,
    block_hash  bytea,          -- null for loose transactions
    extras      bytea,          -- only where they differ from the block's
    digest      bytea not null, -- of the transactions, to know the same answer again cheaply
    members     int4multirange not null
);
create index on delivery (slot);

create table scope (
    id       text primary key,
    no_votes boolean not null,
    accounts text[] -- null keeps every account
);
insert into scope values ('all', false, null);

-- Coverage, as disjoint runs of slots for each scope and kind. `was_proven` is the part of `pruned`
-- that blocks had proven.
create table span (
    scope      text not null,
    kind       text not null check (kind in ('asked', 'proven', 'attested', 'pruned', 'was_proven')),
    first_slot bigint not null,
    last_slot  bigint not null,
    primary key (scope, kind, last_slot)
);

-- A canonical block whose link to its parent contradicts the block stored before it.
create table chain_break (
    slot        bigint primary key,
    parent_slot bigint not null,
    cause       text not null,
    excepted    boolean not null default false
);

-- What verification found wrong with what is stored. Such a slot is a gap until it is mended.
create table damage (
    slot     bigint not null,
    kind     text not null,
    found_at timestamptz not null default now(),
    primary key (slot, kind)
);

-- Cases that look alike, counted, so that filters and totals never scan the cases.
create table case_group (
    id             bigint primary key, -- a digest of the next three columns
    classification text not null,
    fields         text[] not null,
    endpoints      text[] not null,
    cases          bigint not null,
    open_cases     bigint not null
);

-- One for a transaction, or for a block: then the signature is null and the key is the slot.
create table conflict_case (
    key         bigint not null,
    slot        bigint not null,
    group_id    bigint not null,
    opened_at   timestamptz not null default now(),
    updated_at  timestamptz not null default now(),
    revision    integer not null,
    open        boolean not null,
    held        boolean not null, -- reopened by an operator, so only an operator closes it
    signature   bytea,
    other_slots bigint[]          -- where variants disagree about the slot
);
create index on conflict_case (key);
create index on conflict_case (slot, key);
create index on conflict_case (group_id, slot, key) where open;
create index on conflict_case (group_id, slot, key) where not open;
create index on conflict_case (slot) where open and signature is null;
create index on conflict_case (slot) where open and other_slots is not null;

create table history (
    id            bigint generated by default as identity (cache 1) primary key,
    key           bigint not null,
    slot          bigint not null,
    previous_slot bigint,
    group_id      bigint,
    recorded_at   timestamptz not null default now(),
    signature     bytea,
    action        text not null,
    actor         text not null,
    reason        text not null,
    previous_hash bytea,
    chosen_hash   bytea
);
create index on history (key);
create index on history (slot);
create index on history (group_id, id) where group_id is not null;
create index on history (id) where actor <> 'ksp';

create function refuse_rewrite() returns trigger language plpgsql as $$
begin
    -- Pruning moves history to its archive, and says so with this setting.
    if tg_op = 'DELETE' and current_setting('ksp.pruning', true) = 'on' then
        return null;
    end if;
    raise exception 'history is append-only';
end $$;
create trigger append_only before update or delete or truncate on history
    for each statement execute function refuse_rewrite();

create table standing_decision (
    id         bigint generated always as identity primary key,
    field      text not null,
    preferred  text not null,
    other      text not null,
    actor      text not null,
    reason     text not null,
    created_at timestamptz not null default now(),
    revoked_by text,
    revoked_at timestamptz
);
create unique index on standing_decision (field, least(preferred, other), greatest(preferred, other))
    where revoked_at is null;

-- What each endpoint delivered.
create table endpoint_tally (
    endpoint      text primary key,
    blocks        bigint not null,
    less_complete bigint not null
) with (fillfactor = 20);

-- Each endpoint's rate limit and request counts, shared by all processes and machines.
create table throttle (
    endpoint    text primary key,
    next_at     double precision not null default 0, -- seconds since 1970, on the server's clock
    cool_until  double precision not null default 0,
    live_until  double precision not null default 0,
    requests    bigint not null default 0,
    errors      bigint not null default 0,
    seconds     double precision not null default 0,
    reply_bytes bigint not null default 0
) with (fillfactor = 20);

-- An endpoint said that a slot was skipped. Where a block exists, that was a false skip.
create table denial (
    endpoint text not null,
    slot     bigint not null,
    primary key (endpoint, slot)
);
