-- What servers share beyond the checks themselves: the clock of leases, the order of the queue, and which blobs may go.

-- One row.
create table installation (
    id uuid primary key,
    -- When a server last did its upkeep. Leases lapse by this clock, which stands still while no server could renew them.
    beat_at timestamptz not null default now(),
    cleaned_at timestamptz not null default now(),
    -- These two let a server see that it was given the same secret key and blob store as the others.
    key_proof bytea,
    has_marked_store boolean not null default false
);
insert into installation (id) values (gen_random_uuid());

-- The workers that can be given a task.
create view available_workers as
select workers.id, host, machine, kind, ring, team_ids from workers join tokens on tokens.id = token_id
where online_until > (select beat_at from installation) and not draining and revoked_at is null;

-- The queued tasks, once for each host that may take them, or under '' for any. A lane holds one team's tasks with equal
-- needs, so a worker looks only at the head of each lane, however long the queue is. A trigger keeps this table.
create table offers (
    host text collate "C" not null,
    lane uuid not null,
    check_id uuid not null,
    task_id uuid not null,
    primary key (host, lane, check_id, task_id)
) with (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000);

-- The functions below forbid other scans, because a plan made while the queue was empty is still in use when it fills.

create function keep_offers() returns trigger language plpgsql set enable_seqscan = off set jit = off as $$
begin
    if old.state = 'queued' then
        delete from offers
        where host = any(coalesce(nullif(old.hosts, '{}'), '{""}'))
          and lane = md5((old.team_id, old.labels, old.network)::text)::uuid and check_id = old.check_id and task_id = old.id;
    end if;
    if new.state = 'queued' then
        insert into offers
        select distinct host, md5((new.team_id, new.labels, new.network)::text)::uuid, new.check_id, new.id
        from unnest(coalesce(nullif(new.hosts, '{}'), '{""}')) host;
        perform pg_notify('samebits', new.id::text);
    end if;
    return null;
end $$;

create trigger offered after insert on tasks for each row execute function keep_offers();
create trigger withdrawn after delete on tasks for each row execute function keep_offers();
create trigger changed after update of state, hosts on tasks for each row
    when (old.state = 'queued' or new.state = 'queued') execute function keep_offers();

-- Leases a task to a worker. The team that holds the fewest goes first, equals draw lots, and within a team the oldest check does.
create function claim_task(worker uuid, lease uuid, seconds float8) returns table (task uuid, task_work jsonb)
language plpgsql set enable_seqscan = off set enable_bitmapscan = off set jit = off set plan_cache_mode = force_generic_plan as $$
declare
    me record;
    head record;
begin
    select host, machine, team_ids into me from workers join tokens on tokens.id = token_id
    where workers.id = worker and not draining and revoked_at is null;
    if not found then
        return;
    end if;
    for head in
        with recursive heads as (
            select first.* from unnest(array['', me.host]) own,
                lateral (select * from offers where host = own order by lane, check_id, task_id limit 1) first
            union all
            select next.* from heads,
                lateral (select * from offers where host = heads.host and lane > heads.lane order by lane, check_id, task_id limit 1) next
        )
        select heads.host, lane from heads, lateral (select team_id, labels, network from tasks where id = task_id limit 1) needs
        where (me.team_ids is null or team_id = any(me.team_ids))
          and me.machine -> 'labels' ?& labels and ((me.machine -> 'network')::boolean or not network)
        order by (select held_tasks from teams where id = team_id), md5(lease::text || team_id), check_id, task_id
    loop
        select task_id into task from offers, lateral (
            select from tasks
            where id = offers.task_id and check_id = offers.check_id and state = 'queued'
              and (worker = any(shunned_workers) and shuns_until > now()) is not true
              -- Tasks under suspicion are kept apart, so that one that kills workers takes no other down with it each time.
              and (cardinality(setback_hosts) < 2 or not exists (
                  select from tasks held where held.worker_id = worker and held.state = 'leased' and cardinality(held.setback_hosts) >= 2
              ))
            for no key update skip locked
        ) free
        where host = head.host and lane = head.lane order by check_id, task_id limit 1;
        if found then
            delete from log_chunks where task_id = task;
            update tasks set state = 'leased', lease_id = lease, lease_expires_at = now() + make_interval(secs => seconds),
                             worker_id = worker, machine = me.machine
            where id = task returning work into task_work;
            return next;
            return;
        end if;
    end loop;
end $$;

create function can_take(worker available_workers, task tasks) returns boolean language sql immutable as $$
    select (worker.team_ids is null or task.team_id = any(worker.team_ids))
       and worker.machine -> 'labels' ?& task.labels and ((worker.machine -> 'network')::boolean or not task.network)
$$;

-- The checks with a queued task whose hosts have all left, though another host could take it.
create function stranded_checks() returns table (id uuid, team_id uuid)
language sql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
    with recursive heads as (
        (select * from offers where host > '' order by host, lane limit 1)
        union all
        select next.* from heads, lateral (select * from offers where (host, lane) > (heads.host, heads.lane) order by host, lane limit 1) next
    ), deserted as materialized (
        select heads.* from heads where not exists (
            select from tasks, available_workers worker
            where tasks.id = task_id and worker.host = heads.host collate "default" and can_take(worker, tasks) offset 0
        )
    ), servable as materialized (
        select lane from (select distinct on (lane) lane, task_id from deserted) sample
        where exists (select from tasks, available_workers worker where tasks.id = task_id and can_take(worker, tasks) offset 0)
    )
    select distinct tasks.check_id, tasks.team_id
    from deserted join servable using (lane) join offers using (host, lane) join tasks on tasks.id = offers.task_id
    where not exists (select from available_workers worker where worker.host = any(tasks.hosts) and can_take(worker, tasks) offset 0)
$$;

-- The blobs that a check has read, made or been told not to send. The foreign key is what keeps them from clean-up.
create table pins (
    check_id uuid not null references checks,
    team_id uuid not null,
    sha256 text not null,
    primary key (check_id, sha256),
    foreign key (team_id, sha256) references blobs
);
create index pins_by_blob on pins (team_id, sha256);

-- Objects in the store that no blob refers to. An upload is listed here before its first byte, in case its server dies.
create table litter (
    path text primary key,
    dropped_at timestamptz not null default now()
);
create index litter_by_age on litter (dropped_at);

create function keep_litter() returns trigger language plpgsql as $$
begin
    delete from litter where path = new.path;
    insert into litter (path) select old.path where tg_op <> 'INSERT';
    return null;
end $$;

create trigger littered after insert or delete or update of path on blobs for each row execute function keep_litter();
