-- Tokens that expire, the audit log, deletion, use of CPU time, and comments on pull requests.

alter table tokens
    add expires_at timestamptz,
    -- A person's sign-in and a CI job get a token too, which is forgotten when it expires.
    add kind text not null default 'issued' check (kind in ('issued', 'sign-in', 'ci')),
    -- For a person, the role in each of `team_ids`, the highest first. Null where `role` holds in all.
    add team_roles text[],
    -- A CI job's token is for one project, and for the branch or tag that the job runs on.
    add project_id uuid references projects on delete cascade,
    add ref text;
create index tokens_by_expiry on tokens (expires_at) where kind <> 'issued';
create index tokens_by_project on tokens (project_id) where project_id is not null;

create table audit_log (
    id uuid primary key,
    -- Null for what concerns every team, or one that is gone.
    team_id uuid references teams on delete cascade,
    at timestamptz not null default now(),
    actor text not null,
    -- It may have been forgotten since.
    token_id uuid not null,
    action text not null,
    subject text not null
);
create index audit_log_by_team on audit_log (team_id, id);

-- The blobs of each check that has ended. Unlike a pin, a row here does not keep its blob from retention.
create table blob_uses (
    check_id uuid not null references checks on delete cascade,
    team_id uuid not null,
    sha256 text not null,
    primary key (check_id, sha256)
);
insert into blob_uses
select distinct check_id, team_id, found[1] from (
    select id as check_id, team_id, concat(recipe, files, study) as json from checks
    union all select check_id, team_id, concat(inputs, result) from tasks
) documents, regexp_matches(json, '[0-9a-f]{64}', 'g') found
union select check_id, tasks.team_id, sha256 from artifacts join tasks on tasks.id = run_id;
create index blob_uses_by_blob on blob_uses (team_id, sha256);

-- What deleted checks used. Each goes as soon as it is known that nothing else uses it.
create table released_blobs (
    team_id uuid not null references teams on delete cascade,
    sha256 text not null,
    primary key (team_id, sha256)
);

create view stored_recipe_uploads as
select team_id, jsonb_path_query(settings -> 'recipe', '$.*.upload') #>> '{}' as sha256 from projects;

create function pg_temp.on_delete(child text, key text, parent text, action text) returns void language plpgsql as $$
begin
    execute format(
        'alter table %I drop constraint %I, add foreign key (%I) references %I on delete %s',
        child, (
            select conname from pg_constraint join pg_attribute on attrelid = conrelid and array[attnum] = conkey
            where conrelid = child::regclass and contype = 'f' and attname = key
        ), key, parent, action
    );
end $$;
select pg_temp.on_delete(child, key, parent, action) from (values
    ('tasks', 'check_id', 'checks', 'cascade'), ('pins', 'check_id', 'checks', 'cascade'),
    ('checks', 'studied_check_id', 'checks', 'set null'),
    ('artifacts', 'run_id', 'tasks', 'cascade'), ('differences', 'comparison_id', 'tasks', 'cascade'),
    ('sections', 'outline_id', 'outlines', 'cascade'),
    ('secrets', 'project_id', 'projects', 'cascade'), ('waivers', 'project_id', 'projects', 'cascade'),
    ('hook_receipts', 'project_id', 'projects', 'cascade'), ('branch_alerts', 'project_id', 'projects', 'cascade'),
    ('webhooks', 'project_id', 'projects', 'cascade'), ('deliveries', 'project_id', 'projects', 'cascade'),
    ('blobs', 'team_id', 'teams', 'cascade'), ('outlines', 'team_id', 'teams', 'cascade'), ('webhooks', 'team_id', 'teams', 'cascade'),
    ('sessions', 'token_id', 'tokens', 'cascade'), ('workers', 'token_id', 'tokens', 'cascade')
) keys (child, key, parent, action);
drop function pg_temp.on_delete;
-- A rerun keeps its place in the history when the check that it repeats is deleted.
alter table checks drop constraint checks_rerun_of_fkey;
create index studies_by_project on checks (studied_project_id) where studied_project_id is not null;

-- A delivery quotes its check, and so is deleted with it.
alter table deliveries
    add check_id uuid generated always as (coalesce(payload #>> '{data,check}', payload ->> 'check')::uuid) stored,
    -- Its check is gone, so it goes as soon as it is no longer pending.
    add is_orphan boolean not null default false;
create index deliveries_orphaned on deliveries (id) where is_orphan;
create index deliveries_by_check on deliveries (check_id) where check_id is not null;

alter table teams add monthly_cpu_hours float8;

-- Each check adds its time when it ends, so deleting the check gives none back.
create table cpu_use (
    team_id uuid not null references teams on delete cascade,
    month date not null,
    seconds float8 not null,
    primary key (team_id, month)
);

-- For a pull request, the keys in which its recipe differs from that of its base branch.
alter table checks add changed_recipe_keys text[] not null default '{}';

-- The forge's id of our one comment on each pull request.
create table comments (
    project_id uuid not null references projects on delete cascade,
    pull_request bigint not null,
    comment_id bigint not null,
    primary key (project_id, pull_request)
);
