-- What each finished check of a project's default branch found, cut down so that no page reads more than one report.
create table history (
    project_id uuid not null references projects on delete cascade,
    -- The check's id, or for a rerun the id of the check whose place it takes.
    position uuid not null,
    check_id uuid not null unique references checks on delete cascade,
    team_id uuid not null,
    verdict text not null,
    -- Whether it says how the project stands. A failed or inconclusive check does not, and nor does one that would pass
    -- but could not test a factor of the fault before it.
    is_telling boolean not null,
    -- Telling, and reproducible or with all that differs waived.
    passes boolean not null,
    -- Of the root differences that no waiver covers.
    causes text[] not null,
    -- The hosts that built, if the factor `host` was tested, and those whose bytes it set apart.
    hosts text[] not null,
    disagreeing_hosts text[] not null,
    -- The names of the artifacts, members, sections and symbols that differ.
    places text[] not null,
    -- A `history::Entry`.
    entry jsonb not null,
    -- The rows of the matrix that differ, less their hashes, and whether the report lists them all.
    sections jsonb not null,
    has_all_sections boolean not null,
    primary key (project_id, position) include (verdict, is_telling)
);
create index history_telling on history (project_id, position) include (causes) where is_telling;
create index history_passes on history (project_id, position) where passes;
create index history_across_hosts on history (team_id, position) where hosts <> '{}';

-- The planner takes each list in a report for thousands of rows, and would spend far longer compiling than running.
create function enter_in_history(new checks) returns void
language plpgsql set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    report constant jsonb := new.report || '{}'; -- Unpacks it once.
    own_ref constant text := new.trigger ->> 'ref';
    place constant uuid := coalesce(new.rerun_of, new.id);
    waived constant jsonb := jsonb_path_query_array(report, '$.waived[*].difference');
    sections constant jsonb := jsonb_path_query_array(
        report, '$.sections.rows[*] ? (@.stability starts with "differs")'
    );
    is_on_trunk boolean;
    first_ended_at jsonb;
    would_pass boolean;
    untested jsonb;
    tells boolean;
begin
    -- As for alerts: where hooks keep the history, a submission that names no ref is somebody's trial.
    select case when own_ref is null then settings ->> 'repository' is null
                else own_ref = 'refs/heads/' || coalesce(settings ->> 'default_branch', 'main') end
    into is_on_trunk from projects where id = new.project_id;
    if is_on_trunk is not true then
        return;
    end if;
    with roots as (select jsonb_path_query(report, '$.differences[*] ? (@.role == "root").id') #>> '{}' as id)
    select report #>> '{against,matches}' is distinct from 'false' and (
        new.verdict = 'reproducible'
        or (new.verdict = 'nondeterministic' and report ->> 'shortfall' is null and bool_and(waived ? id)) is true
    ) into would_pass from roots;

    -- Setting TZ or LC_ALL is a fix, while pinning HOME only hides a fault. A toolchain goes untested only by choice.
    select coalesce(jsonb_agg(distinct factor), '[]') into untested from (
        select entry from history where project_id = new.project_id and is_telling and position <= place order by position desc limit 1
    ) before, jsonb_path_query(entry, '$.faults[*] ? (@.waived == false).factors[*]') blamed, concat(blamed #>> '{}') factor
    where would_pass and factor <> 'toolchain' and case report #>> array['factors', factor, 'effect']
        when 'not-tested' then true when 'pinned' then factor not in ('timezone', 'locale') else false end;
    tells := new.verdict in ('reproducible', 'nondeterministic') and untested = '[]';

    delete from history where project_id = new.project_id and position = place and (tells or not is_telling)
    returning case when verdict = new.verdict then entry -> 'ended_at' end into first_ended_at;

    with roots as (
        select root, ordinal, root ->> 'cause' as cause, waived ? (root ->> 'id') as is_waived
        from jsonb_path_query(report, '$.differences[*] ? (@.role == "root")') with ordinality as found (root, ordinal)
    ), faults as (
        select distinct on (is_waived, cause, root -> 'factors') is_waived, ordinal, jsonb_build_object(
            'difference', root -> 'id', 'location', root -> 'location', 'cause', cause, 'factors', root -> 'factors',
            'waived', is_waived
        ) as fault
        from roots order by is_waived, cause, root -> 'factors', ordinal
    ), runs as (
        select id, host from jsonb_to_recordset(report -> 'runs') as run (id text, host text, outcome text, purpose text)
        where outcome = 'built' and purpose <> 'fix' and report #>> '{factors,host,effect}' in ('matters', 'no-effect')
    )
    insert into history (
        project_id, position, check_id, team_id, verdict, is_telling, passes, causes, hosts, disagreeing_hosts, places, entry,
        sections, has_all_sections
    )
    select
        new.project_id, place, new.id, new.team_id, new.verdict, tells, tells and would_pass,
        array(select distinct cause from roots where not is_waived),
        array(select distinct host from runs),
        array(select distinct host from roots join runs on root -> 'runs' ? runs.id where root -> 'factors' ? 'host'),
        array(
            select jsonb_path_query(root, '$.location[*].name') #>> '{}' from roots
            union select jsonb_path_query(sections, '$[*].location[*].name') #>> '{}' where new.verdict = 'nondeterministic'
        ),
        jsonb_build_object(
            'check', new.id, 'commit', new.commit, 'ended_at', coalesce(first_ended_at, to_jsonb(new.ended_at)),
            'verdict', new.verdict, 'passes', tells and would_pass, 'untested', untested,
            'lack', coalesce(report ->> 'shortfall', case when report #>> '{against,matches}' = 'false' then report #>> '{against,summary}' end),
            'effects', (select coalesce(jsonb_object_agg(key, value -> 'effect'), '{}') from jsonb_each(report -> 'factors')),
            'faults', (select coalesce(jsonb_agg(fault order by is_waived, ordinal), '[]') from faults),
            'rates', (select coalesce(jsonb_agg(rate - 'outcomes'), '[]') from jsonb_array_elements(report -> 'rates') rate)
        ),
        (select coalesce(jsonb_agg(section - 'variants'), '[]') from jsonb_array_elements(sections) section),
        jsonb_array_length(sections) = (report #> '{sections,unstable}')::integer
    on conflict do nothing;
end $$;

create function follow_check() returns trigger language plpgsql as $$
begin
    perform enter_in_history(new);
    return null;
end $$;

create trigger history_follows_checks after insert or update of state on checks
    for each row when (new.state = 'finished' and new.verdict is not null and new.project_id is not null)
    execute function follow_check();

-- Entries that name no ref stay: they belong to whichever branch is the default.
create function follow_default_branch() returns trigger language plpgsql as $$
declare
    finished checks;
begin
    delete from history using checks where history.project_id = new.id and checks.id = check_id and trigger ->> 'ref' is not null;
    for finished in
        select * from checks where project_id = new.id and state = 'finished' and verdict is not null
          and trigger ->> 'ref' = 'refs/heads/' || coalesce(new.settings ->> 'default_branch', 'main') order by id
    loop
        perform enter_in_history(finished);
    end loop;
    return null;
end $$;

create trigger history_follows_default_branch after update of settings on projects for each row
    when (coalesce(old.settings ->> 'default_branch', 'main') <> coalesce(new.settings ->> 'default_branch', 'main'))
    execute function follow_default_branch();

-- Filters and searches page by these.
create index checks_by_team_and_verdict on checks (team_id, verdict, id);
create index checks_by_project_and_verdict on checks (project_id, verdict, id);
