//! A team's queue, and why anything in it waits.

use samebits_model::api::Page;
use samebits_model::ids::TeamId;
use samebits_model::task::Needs;
use samebits_model::workload::{QueuedCheck, Wait};
use sqlx::PgPool;

use crate::error::Result;
use crate::fleet;
use crate::paging::Paging;

/// Oldest first.
pub async fn queue(pool: &PgPool, team: TeamId, paging: &Paging) -> Result<Page<QueuedCheck>> {
    // Sorting apart keeps the planner from walking every check of the team in order of id.
    let checks = sqlx::query!(
        r#"with open as materialized (
               select id, coalesce(project_id, studied_project_id) as project_id, created_at from checks where team_id = $1 and ended_at is null
           )
           select open.id, projects.name as "project?", open.created_at from open left join projects on projects.id = project_id
           where open.id > $2 order by open.id limit $3"#,
        team.0,
        paging.after_id()?,
        paging.rows()
    );
    let checks = checks.fetch_all(pool).await?;
    let groups = sqlx::query!(
        r#"select check_id, state = 'leased' as "is_running!", labels, hosts, network, count(*) as "tasks!"
           from tasks where check_id = any($1) and state in ('queued', 'leased') group by 1, 2, 3, 4, 5 order by 3, 4, 5"#,
        &checks.iter().map(|check| check.id).collect::<Vec<_>>()
    );
    let (groups, fleet) = (groups.fetch_all(pool).await?, fleet::for_team(pool, team).await?);

    let queued = checks.into_iter().map(|check| {
        let (mut running, mut waiting) = (0, Vec::<Wait>::new());
        for group in groups.iter().filter(|group| group.check_id == check.id) {
            let needs = Needs { labels: group.labels.clone(), hosts: group.hosts.clone(), network: group.network };
            let waiting_for = fleet::awaited(&needs, &fleet);
            match waiting.iter_mut().find(|wait| wait.waiting_for == waiting_for) {
                _ if group.is_running => running += group.tasks as u32,
                Some(wait) => wait.tasks += group.tasks as u32,
                None => waiting.push(Wait { tasks: group.tasks as u32, waiting_for }),
            }
        }
        QueuedCheck { id: check.id.into(), project: check.project, created_at: check.created_at, running, waiting }
    });
    Ok(paging.page(queued.collect(), |check| check.id.to_string()))
}
