-- Gives fifty projects a year of history with about :runs runs in all, by copying the checks :'steady' and :'faulty'.
-- Five projects have always been faulty, ten are so in streaks, and the rest never. For benchmarks only.

set synchronous_commit = off;

-- A UUIDv7 of that time.
create function pg_temp.id_at(moment timestamptz, salt text) returns uuid language sql as $$
    select (lpad(to_hex((extract(epoch from moment) * 1000)::bigint), 12, '0') || '7' || left(md5(salt), 19))::uuid
$$;

insert into projects (id, team_id, name)
select pg_temp.id_at(now(), 'project' || number), team_id, 'project-' || lpad(number::text, 2, '0')
from checks, generate_series(0, 49) number where id = :'steady';

create temporary table copies as
with chosen as (
    select number, case when number % 50 < 5 or (number % 50 < 15 and (number / 350 + number) % 3 = 0)
                        then :'faulty'::uuid else :'steady'::uuid end as original
    from generate_series(0, :runs / 2) number
), counted as (
    select number, original, sum(runs) over (order by number) as runs_so_far
    from chosen join (select id as original, jsonb_array_length(report -> 'runs') as runs from checks) sizes using (original)
), timed as (
    select number, original, now() - interval '365 days' * (1 - (number + 0.5) / count(*) over ()) as moment
    from counted where runs_so_far <= :runs
)
select pg_temp.id_at(moment, 'check' || number) as id, projects.id as project_id, original, moment, number
from timed join projects on name = 'project-' || lpad((number % 50)::text, 2, '0');

insert into checks (id, team_id, project_id, recipe, submitted_by, created_at, ended_at, report, state, verdict, summary, commit)
select copies.id, team_id, copies.project_id, recipe, submitted_by, moment, moment, report, state, verdict, summary,
       left(encode(sha256(number::text::bytea), 'hex'), 40)
from copies join checks on checks.id = original order by number;

insert into history (project_id, position, check_id, team_id, verdict, is_conclusive, passes, causes, hosts, disagreeing_hosts,
                     places, entry, sections, has_all_sections)
select copies.project_id, id, id, history.team_id, history.verdict, is_conclusive, passes, causes, hosts, disagreeing_hosts, places,
       entry || jsonb_build_object('check', id, 'commit', commit, 'ended_at', moment), sections, has_all_sections
from copies join checks using (id) join history on check_id = original;

-- A copied run keeps what pages read of it, and not its command or result, which would only take up the disk.
create temporary table runs as
select pg_temp.id_at(moment, number || key) as id, copies.id as check_id, tasks.id as original, moment, number
from copies join tasks on tasks.check_id = copies.original where work ->> 'kind' = 'build';

insert into tasks (id, check_id, team_id, key, description, work, inputs, labels, hosts, network, state, machine, ended_at)
select runs.id, runs.check_id, team_id, key, description, '{"kind": "build"}', '{}', '{}', '{}', false, 'done',
       machine || '{"tools": {}, "labels": []}', moment
from runs join tasks on tasks.id = original order by runs.id;

-- Half of the checks make the very same artifact, so that one hash has a great many runs.
insert into artifacts (run_id, team_id, ordinal, path, sha256, size, executable)
select runs.id, team_id, ordinal, path, case when number % 2 = 0 then sha256 else encode(sha256((sha256 || number)::bytea), 'hex') end,
       size, executable
from runs join artifacts on run_id = original;

vacuum analyze;
