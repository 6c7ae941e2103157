-- Gives tables and columns plain names. A function's body is text, so each that uses one of them is defined again.

-- The server writes the history itself, by the same rule as it raises alerts.
drop function follow_check, follow_default_branch, enter_in_history cascade;
alter table history rename is_telling to is_conclusive;
alter index history_telling rename to history_conclusive;

alter table checks rename heeded_tasks to processed_tasks;
alter table checks rename unheeded_tasks to unprocessed_tasks;
alter table tasks rename setback_hosts to failed_attempt_hosts;
alter table tasks rename shunned_workers to excluded_workers;
alter table tasks rename shuns_until to excluded_until;

alter table standings rename to branch_alerts;
alter table branch_alerts rename standing to state;

-- A partition holds one team's queued tasks with equal needs.
alter table offers rename to ready_tasks;
alter table ready_tasks rename lane to partition_id;
alter function keep_offers rename to update_ready_tasks;

alter table litter rename to orphan_objects;
alter index litter_by_age rename to orphan_objects_by_age;
alter function keep_litter rename to update_orphan_objects;
alter trigger littered on blobs rename to orphan_objects_follow_blobs;

create or replace function update_ready_tasks() returns trigger language plpgsql set enable_seqscan = off set jit = off as $$
begin
    if old.state = 'queued' then
        delete from ready_tasks
        where host = any(coalesce(nullif(old.hosts, '{}'), '{""}'))
          and partition_id = md5((old.team_id, old.labels, old.network)::text)::uuid and check_id = old.check_id and task_id = old.id;
    end if;
    if new.state = 'queued' then
        insert into ready_tasks
        select distinct host, md5((new.team_id, new.labels, new.network)::text)::uuid, new.check_id, new.id
        from unnest(coalesce(nullif(new.hosts, '{}'), '{""}')) host;
        perform pg_notify('samebits', new.id::text);
    end if;
    return null;
end $$;

create or replace function claim_task(worker uuid, lease uuid, seconds float8) returns table (task uuid, task_work jsonb)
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
                lateral (select * from ready_tasks where host = own order by partition_id, check_id, task_id limit 1) first
            union all
            select next.* from heads,
                lateral (select * from ready_tasks where host = heads.host and partition_id > heads.partition_id order by partition_id, check_id, task_id limit 1) next
        )
        select heads.host, partition_id from heads, lateral (select team_id, labels, network from tasks where id = task_id limit 1) needs
        where (me.team_ids is null or team_id = any(me.team_ids))
          and me.machine -> 'labels' ?& labels and ((me.machine -> 'network')::boolean or not network)
        order by (select held_tasks from teams where id = team_id), md5(lease::text || team_id), check_id, task_id
    loop
        select task_id into task from ready_tasks, lateral (
            select from tasks
            where id = ready_tasks.task_id and check_id = ready_tasks.check_id and state = 'queued'
              and (worker = any(excluded_workers) and excluded_until > now()) is not true
              -- Tasks under suspicion are kept apart, so that one that kills workers takes no other down with it each time.
              and (cardinality(failed_attempt_hosts) < 2 or not exists (
                  select from tasks held where held.worker_id = worker and held.state = 'leased' and cardinality(held.failed_attempt_hosts) >= 2
              ))
            for no key update skip locked
        ) free
        where host = head.host and partition_id = head.partition_id order by check_id, task_id limit 1;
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

create or replace function stranded_checks() returns table (id uuid, team_id uuid)
language sql stable set enable_seqscan = off set enable_bitmapscan = off set jit = off as $$
    with recursive heads as (
        (select * from ready_tasks where host > '' order by host, partition_id limit 1)
        union all
        select next.* from heads, lateral (select * from ready_tasks where (host, partition_id) > (heads.host, heads.partition_id) order by host, partition_id limit 1) next
    ), deserted as materialized (
        select heads.* from heads where not exists (
            select from tasks, available_workers worker
            where tasks.id = task_id and worker.host = heads.host collate "default" and can_take(worker, tasks) offset 0
        )
    ), servable as materialized (
        select partition_id from (select distinct on (partition_id) partition_id, task_id from deserted) sample
        where exists (select from tasks, available_workers worker where tasks.id = task_id and can_take(worker, tasks) offset 0)
    )
    select distinct tasks.check_id, tasks.team_id
    from deserted join servable using (partition_id) join ready_tasks using (host, partition_id) join tasks on tasks.id = ready_tasks.task_id
    where not exists (select from available_workers worker where worker.host = any(tasks.hosts) and can_take(worker, tasks) offset 0)
$$;

create or replace function update_orphan_objects() returns trigger language plpgsql as $$
begin
    delete from orphan_objects where path = new.path;
    insert into orphan_objects (path) select old.path where tg_op <> 'INSERT';
    return null;
end $$;
