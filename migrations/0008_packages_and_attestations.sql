-- The checks of one list of packages. It goes with the last of them.
create table verifications (
    id uuid primary key,
    team_id uuid not null references teams on delete cascade,
    submitted_by text not null,
    created_at timestamptz not null default now(),
    -- The list's entries that got no check, each with the reason.
    unchecked jsonb not null
);
create index verifications_by_team on verifications (team_id, id);

alter table checks
    add verification_id uuid references verifications,
    -- These two repeat the report, as `Report::match_result` and `Report::passes` read it. Older checks have no `passes`.
    add match_result text check (match_result in ('identical', 'same-contents', 'different')),
    add passes boolean;
create index checks_by_verification on checks (verification_id, id) where verification_id is not null;

-- A stored comparison with given files knew two results.
update checks set
    report = jsonb_set(report, '{against,result}', case when report #> '{against,matches}' = 'true' then '"identical"' else '"different"' end::jsonb),
    match_result = case when verdict = 'reproducible' and report #> '{against,matches}' = 'false' then 'different' end
where recipe ? 'against' and report #>> '{against,run}' is not null;

create table signing_keys (
    -- The SHA-256 of the public key in DER.
    id text primary key,
    public_key text not null,
    -- Sealed with the server's secret key, and erased when the key is retired.
    private_key bytea,
    created_at timestamptz not null default now(),
    retired_at timestamptz,
    check ((private_key is null) = (retired_at is not null))
);
create unique index one_current_signing_key on signing_keys ((true)) where retired_at is null;
