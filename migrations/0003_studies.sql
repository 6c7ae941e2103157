-- An experiment or a bisection is driven like a check, but stays out of its project's history.
alter table checks
    add study jsonb,
    -- Whose secrets it gets, and whose webhooks hear of it.
    add studied_project_id uuid references projects,
    add studied_check_id uuid references checks,
    add check (num_nonnulls(project_id, files, study) = 1 and (study is null) = (studied_project_id is null));
create index studies_by_team on checks (team_id, id) where study is not null;
create index studies_by_check on checks (studied_check_id, id) where studied_check_id is not null;
