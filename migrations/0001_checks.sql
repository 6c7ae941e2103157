-- Ids are UUIDv7, so they sort by age and lists page by them. Hashes are lower-case hex SHA-256.
-- Text that comes from builds is escaped as `model/src/text.rs` describes.

create table teams (
    id uuid primary key,
    name text not null unique,
    -- How many tasks it had on lease a moment ago, which decides whose turn it is.
    held_tasks bigint not null default 0,
    created_at timestamptz not null default now()
);

create table tokens (
    id uuid primary key,
    name text not null,
    role text not null check (role in ('admin', 'submit', 'read', 'worker')),
    secret_hash text not null unique,
    -- Null for every team, present and future. Otherwise the first is the one that it acts for by default.
    team_ids uuid[] check (cardinality(team_ids) > 0),
    created_at timestamptz not null default now(),
    revoked_at timestamptz
);

-- A browser's cookie, or the one-time link that leads to one. Either stands in for its token.
create table sessions (
    secret_hash text primary key,
    token_id uuid not null references tokens,
    is_link boolean not null,
    expires_at timestamptz not null
);

create table blobs (
    team_id uuid not null references teams,
    sha256 text not null,
    size bigint not null,
    -- In the store. Each upload has its own, so removing an old copy can never hit a new one.
    path text not null,
    -- Its bytes were found to be missing or wrong, so the team counts as lacking it.
    is_damaged boolean not null default false,
    created_at timestamptz not null default now(),
    used_at timestamptz not null default now(),
    primary key (team_id, sha256)
);

create table projects (
    id uuid primary key,
    team_id uuid not null references teams,
    name text not null,
    created_at timestamptz not null default now(),
    unique (team_id, name)
);

create table checks (
    id uuid primary key,
    team_id uuid not null references teams,
    project_id uuid not null references projects,
    recipe jsonb not null,
    submitted_by text not null,
    idempotency_key text,
    created_at timestamptz not null,
    ended_at timestamptz,
    -- The report so far. The columns after it repeat its fields, so that lists need not read it.
    report jsonb,
    state text not null default 'queued' check (state in ('queued', 'running', 'finished', 'cancelled', 'errored')),
    verdict text check (verdict in ('reproducible', 'nondeterministic', 'failed', 'inconclusive')),
    summary text not null default '',
    commit text,
    -- How many tasks the inquiry last had done and wanted, how many have ended since, and when it will see those at the latest.
    heeded_tasks integer not null default 0,
    wanted_tasks integer not null default 0,
    unheeded_tasks integer not null default 0,
    catch_up_at timestamptz,
    unique (team_id, idempotency_key)
);
create index checks_by_team on checks (team_id, id);
create index checks_by_project on checks (project_id, id);
create index checks_behind on checks (catch_up_at) where catch_up_at is not null;

create table workers (
    id uuid primary key,
    token_id uuid not null references tokens,
    name text not null,
    version text not null,
    protocol bigint not null,
    analysis integer not null,
    slots integer not null,
    machine jsonb not null,
    host text generated always as (machine ->> 'host') stored,
    -- Workers of one kind differ only in their host. `ring` shuffles the hosts.
    kind uuid generated always as (md5(token_id::text || (machine - 'host')::text)::uuid) stored,
    ring uuid generated always as (md5(machine ->> 'host')::uuid) stored,
    -- It finishes what it holds, and is given nothing more.
    draining boolean not null default false,
    last_seen_at timestamptz not null default now(),
    online_until timestamptz not null
) with (fillfactor = 70);
create index workers_by_host on workers (host);
create index workers_by_kind on workers (kind, ring);

-- Fetches, `prepare`s, runs and comparisons: the queue, and once they are done, the inquiry's evidence.
create table tasks (
    id uuid primary key,
    check_id uuid not null references checks,
    team_id uuid not null references teams,
    key text not null,
    description text not null,
    work jsonb not null,
    toolchain text generated always as (coalesce(work #>> '{script,toolchain}', '')) stored,
    -- The blobs that its holder may read.
    inputs text[] not null,
    -- What a worker needs in order to take it. No hosts means any host.
    labels text[] not null,
    hosts text[] not null,
    network boolean not null,
    state text not null default 'queued' check (state in ('queued', 'leased', 'done', 'cancelled')),
    lease_id uuid unique,
    lease_expires_at timestamptz,
    -- Its last holder, who may since have been forgotten.
    worker_id uuid,
    machine jsonb,
    -- Where each setback happened, so that a host that keeps failing is passed over.
    setback_hosts text[] not null default '{}',
    -- The workers that have handed it back or lost it, and until when it is kept from them.
    shunned_workers uuid[] not null default '{}',
    shuns_until timestamptz,
    -- Less the artifacts and differences, which have tables of their own.
    result jsonb,
    ended_at timestamptz,
    unique (check_id, key),
    check ((state = 'leased') = (lease_expires_at is not null))
);
create index tasks_queued on tasks (check_id, id) where state = 'queued';
create index tasks_leased on tasks (worker_id) where state = 'leased';

-- The log of a task that has not reported. The finished log is a blob.
create table log_chunks (
    task_id uuid not null references tasks on delete cascade,
    start bigint not null,
    bytes bytea not null,
    primary key (task_id, start)
);

create table artifacts (
    run_id uuid not null references tasks,
    team_id uuid not null,
    ordinal integer not null,
    path text not null,
    sha256 text not null,
    size bigint not null,
    executable boolean not null,
    link text,
    primary key (run_id, ordinal)
);
create index artifacts_by_hash on artifacts (team_id, sha256, run_id, ordinal);

-- An artifact is split into sections once for each team and version of the analysis, however many runs made it.
create table outlines (
    id bigint generated always as identity primary key,
    team_id uuid not null references teams,
    artifact_sha256 text not null,
    analysis integer not null,
    unique (team_id, artifact_sha256, analysis)
);

create table sections (
    outline_id bigint not null references outlines,
    ordinal integer not null,
    location jsonb not null,
    size bigint not null,
    sha256 text not null,
    primary key (outline_id, ordinal)
);

create table differences (
    comparison_id uuid not null references tasks,
    ordinal integer not null,
    -- With both values and their byte ranges, as in a report.
    difference jsonb not null,
    primary key (comparison_id, ordinal)
);
