-- Columns named `sealed_*` are encrypted with the server's secret key, which is not in the database.

alter table projects
    add settings jsonb not null default '{}',
    add sealed_hook_secret bytea,
    add next_scheduled_at timestamptz;
create index projects_due on projects (next_scheduled_at) where next_scheduled_at is not null;

create table secrets (
    project_id uuid not null references projects,
    name text not null,
    sealed_value bytea not null,
    updated_at timestamptz not null default now(),
    primary key (project_id, name)
);

create table waivers (
    id uuid primary key,
    project_id uuid not null references projects,
    waiver jsonb not null,
    owner text not null,
    created_at timestamptz not null default now()
);
create index waivers_by_project on waivers (project_id);

-- What forges have told us, so that a redelivery starts nothing new.
create table hook_receipts (
    project_id uuid not null references projects,
    key text not null,
    received_at timestamptz not null default now(),
    primary key (project_id, key)
);
create index hook_receipts_by_age on hook_receipts (received_at);

alter table checks
    add trigger jsonb not null default '{"kind": "submission"}',
    -- Where to read the real recipe. Until the fetch has done so, `recipe` is a stand-in.
    add recipe_lookup jsonb,
    -- The check whose place in the project's history a rerun takes.
    add rerun_of uuid references checks,
    add planned_runs integer not null default 0,
    -- A comparison of two uploads is driven like a check, but has these files instead of a project and a recipe.
    add files jsonb,
    alter project_id drop not null,
    alter recipe drop not null,
    add check ((files is null) = (recipe is not null));
create index checks_open on checks (team_id, project_id) where ended_at is null;

-- What is known to be wrong on one branch or tag of a project, which decides what is news.
create table standings (
    project_id uuid not null references projects,
    ref text not null,
    standing jsonb not null,
    primary key (project_id, ref)
);

alter table workers add reported_lost boolean not null default false;

create table webhooks (
    id uuid primary key,
    team_id uuid not null references teams,
    -- Null for all of the team's projects.
    project_id uuid references projects,
    url text not null,
    format text not null,
    events text[] not null,
    sealed_secret bytea not null,
    enabled boolean not null default true,
    created_at timestamptz not null default now()
);
create index webhooks_by_team on webhooks (team_id, id);

-- Webhook events and commit statuses: the queue of what to send, and the log of what was.
create table deliveries (
    id uuid primary key,
    -- One of these two: the receiver, or the project whose forge gets a status.
    webhook_id uuid references webhooks on delete cascade,
    project_id uuid references projects,
    -- One delivery of a lane is sent at a time, and lanes do not wait for each other.
    lane text not null,
    event text not null,
    payload jsonb not null,
    state text not null default 'pending' check (state in ('pending', 'delivered', 'failed', 'superseded')),
    due_at timestamptz not null default now(),
    give_up_at timestamptz not null default now() + interval '3 days',
    sending_until timestamptz,
    failures integer not null default 0,
    attempts jsonb not null default '[]',
    created_at timestamptz not null default now(),
    check ((webhook_id is null) <> (project_id is null))
);
create index deliveries_due on deliveries (due_at) where state = 'pending';
create index deliveries_pending on deliveries (lane) where state = 'pending';
create index deliveries_sending on deliveries (lane) where sending_until is not null;
create index deliveries_by_webhook on deliveries (webhook_id, id);
create index deliveries_by_project on deliveries (project_id, id);
