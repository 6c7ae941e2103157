-- Ids are UUIDv7, so they sort by age and lists page by them. Hashes are lower-case hex SHA-256.
-- Text that comes from builds is escaped as `model/src/text.rs` describes.

create table teams (
    id uuid primary key,
    name text not null unique,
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
    created_at timestamptz not null default now(),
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
    unique (team_id, idempotency_key)
);
create index checks_by_team on checks (team_id, id);
create index checks_by_project on checks (project_id, id);

create table workers (
    id uuid primary key,
    token_id uuid not null references tokens,
    name text not null,
    version text not null,
    analysis integer not null,
    slots integer not null,
    machine jsonb not null,
    -- It finishes what it holds, and is given nothing more.
    draining boolean not null default false,
    last_seen_at timestamptz not null default now(),
    online_until timestamptz not null
);

-- Fetches, `prepare`s, runs and comparisons: the queue, and once they are done, the inquiry's evidence.
create table tasks (
    id uuid primary key,
    check_id uuid not null references checks,
    team_id uuid not null references teams,
    key text not null,
    description text not null,
    work jsonb not null,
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
    -- Until then it is kept from its last holder.
    shuns_worker_until timestamptz,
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
    ordinal integer not null,
    path text not null,
    sha256 text not null,
    size bigint not null,
    executable boolean not null,
    link text,
    primary key (run_id, ordinal)
);
create index artifacts_by_hash on artifacts (sha256);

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
    role text generated always as (difference ->> 'role') stored,
    cause text generated always as (difference ->> 'cause') stored,
    location jsonb generated always as (difference -> 'location') stored,
    primary key (comparison_id, ordinal)
);
