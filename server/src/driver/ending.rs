//! What follows when a check ends: its commit status, its branch's state, a bisection, and events.

use samebits_model::difference::Difference;
use samebits_model::event::{CheckNews, EventData, EventType};
use samebits_model::ids::ProjectId;
use samebits_model::project::Trigger;
use samebits_model::recipe::Recipe;
use samebits_model::report::{Report, State, Verdict};
use samebits_model::study::Bisection;
use sqlx::PgConnection;
use sqlx::types::Json;

use super::studies;
use crate::app::App;
use crate::checks::Check;
use crate::error::Result;
use crate::notify::events::{news_of, publish};
use crate::notify::forge;
use crate::projects::branches;

pub async fn announce(app: &App, transaction: &mut PgConnection, check: Check, report: &Report) -> Result<()> {
    let row = sqlx::query!(
        r#"select coalesce(project_id, studied_project_id) as "project!", recipe as "recipe!: Json<Recipe>",
                  trigger as "trigger: Json<Trigger>", coalesce(rerun_of, id) as "position!", study is not null as "is_study!"
           from checks where id = $1 and files is null"#,
        check.id.0
    );
    let Some(row) = row.fetch_optional(&mut *transaction).await? else { return Ok(()) };
    let (project, trigger) = (ProjectId(row.project), row.trigger.0);
    if row.is_study {
        let kind = match report.state {
            State::Finished => EventType::StudyFinished,
            State::Errored => EventType::CheckFailed,
            _ => return Ok(()),
        };
        let data = EventData::Check(Box::new(news_of(app, report, &trigger, &[])));
        return publish(transaction, Some(&[check.team.0]), Some(project), kind, data).await;
    }
    let earlier =
        if report.state == State::Cancelled { earlier_verdict(transaction, project, &trigger).await? } else { None };
    let shown = earlier.as_ref().unwrap_or(report);
    forge::announce(app, transaction, project, shown.id, &trigger, Some(shown)).await?;

    let (news, last_good_commit) = match report.state {
        State::Finished if !trigger.is_pull_request() => {
            branches::update(transaction, project, &trigger, row.position.into(), &row.recipe, report).await?
        }
        _ => Default::default(),
    };
    let bisection = match last_good_commit.clone().zip(report.commit.clone()) {
        Some((good, bad)) if good != bad && !news.regressions.is_empty() => {
            studies::bisect_regression(app, transaction, check, project, Bisection::between(good, bad), report).await?
        }
        _ => None,
    };
    let unwaived: Vec<_> =
        report.roots().filter(|root| report.waiver_of(root).is_none()).chain(report.given_roots()).collect();
    let events: [(bool, EventType, &[&Difference]); 4] = [
        (report.state == State::Finished, EventType::CheckFinished, &unwaived),
        (report.state == State::Errored || report.verdict == Some(Verdict::Failed), EventType::CheckFailed, &[]),
        (!news.regressions.is_empty(), EventType::ProjectRegressed, &news.regressions),
        (news.has_recovered, EventType::ProjectRecovered, &[]),
    ];
    for (_, kind, roots) in events.into_iter().filter(|(has_happened, ..)| *has_happened) {
        let data = CheckNews {
            last_good_commit: last_good_commit.clone(),
            bisection_url: bisection.map(|bisection| app.check_link(bisection)),
            ..news_of(app, report, &trigger, roots)
        };
        publish(transaction, Some(&[check.team.0]), Some(project), kind, EventData::Check(Box::new(data))).await?;
    }
    Ok(())
}

/// A cancelled check must not wipe out what another has found of the same commit.
async fn earlier_verdict(
    transaction: &mut PgConnection,
    project: ProjectId,
    trigger: &Trigger,
) -> Result<Option<Report>> {
    let report = sqlx::query_scalar!(
        r#"select report as "report!: Json<Report>" from checks
           where project_id = $1 and state = 'finished' and commit = $2 and trigger ->> 'base_branch' is not distinct from $3
           order by id desc limit 1"#,
        project.0,
        trigger.commit,
        trigger.base_branch
    );
    Ok(report.fetch_optional(transaction).await?.map(|report| report.0))
}
