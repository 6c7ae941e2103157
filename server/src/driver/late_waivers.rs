//! Sends commit statuses and comments again when a waiver that bears on them is added or removed. Stored reports stay as they are.

use samebits_model::difference::Difference;
use samebits_model::ids::{CheckId, ProjectId};
use samebits_model::project::Trigger;
use samebits_model::recipe::Waiver;
use samebits_model::report::Verdict;
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::app::App;
use crate::checks::Check;
use crate::error::Result;
use crate::notify::forge;

/// Of the refs that were checked last.
const MOST_REFS: i64 = 100;

pub async fn renew_statuses(
    app: &App,
    transaction: &mut PgConnection,
    project: ProjectId,
    changed: &Waiver,
) -> Result<()> {
    let latest = sqlx::query!(
        r#"select id as "id!", team_id, trigger as "trigger: Json<Trigger>",
                  jsonb_path_query_array(report, '$.differences[*] ? (@.role == "root")') as "roots!: Json<Vec<Difference>>"
           from checks join (
               select distinct on (trigger ->> 'ref') id from checks where project_id = $1 and trigger ? 'commit'
               order by trigger ->> 'ref', coalesce(rerun_of, id) desc, id desc
           ) latest using (id)
           where state = 'finished' and verdict = 'nondeterministic' order by id desc limit $2"#,
        project.0,
        MOST_REFS
    );
    for row in latest.fetch_all(&mut *transaction).await? {
        if !row.roots.iter().any(changed.matcher()) {
            continue;
        }
        let check = Check { id: CheckId(row.id), team: row.team_id.into() };
        // One root of a report may stand for several places, so only the planner can say that all are covered.
        let replayed = super::plan(transaction, check).await?.report;
        // The tasks of an older release give no verdict.
        if replayed.verdict == Some(Verdict::Nondeterministic) {
            forge::announce(app, transaction, project, check.id, &row.trigger, Some(&replayed)).await?;
        }
    }
    Ok(())
}
