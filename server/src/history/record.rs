//! Writes the table `history`: what each check of a default branch found, cut down so that no page reads a report.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};
use samebits_model::difference::Difference;
use samebits_model::factor::Factor;
use samebits_model::history::{Entry, Fault, Frequency};
use samebits_model::ids::{CheckId, ProjectId};
use samebits_model::recipe::Recipe;
use samebits_model::report::{Effect, Rate, Report, Run, RunOutcome, Verdict};
use samebits_model::stress::StepKind;
use samebits_planner::regressions::{BranchState, is_conclusive};
use sqlx::PgConnection;
use sqlx::types::Json;

use super::UnstableSection;
use crate::error::Result;

/// `branch` has not taken this check in yet. A rerun has the `position` of the check that it repeats.
pub async fn add(
    connection: &mut PgConnection,
    project: ProjectId,
    position: CheckId,
    branch: &BranchState,
    recipe: &Recipe,
    report: &Report,
) -> Result<()> {
    let Some(verdict) = report.verdict else { return Ok(()) };
    let untested = if branch.is_ahead_of(position) {
        branch_at(connection, project, position).await?.untested_by(recipe, report)
    } else {
        branch.untested_by(recipe, report)
    };
    // A rerun that cannot tell how the project stands leaves a check that could in its place.
    let ended_at = sqlx::query_scalar!(
        r#"with replaced as (
               delete from history where project_id = $1 and position = $2 and ($3 or not is_conclusive) returning verdict, entry
           )
           select coalesce((select (entry ->> 'ended_at')::timestamptz from replaced where verdict = $4), ended_at) as "ended_at!"
           from checks where id = $5"#,
        project.0,
        position.0,
        is_conclusive(report, &untested),
        verdict.to_string(),
        report.id.0
    );
    let entry = entry(report, verdict, untested, ended_at.fetch_one(&mut *connection).await?);
    insert(connection, project, position, report, &entry).await
}

/// Entries that name no ref stay, since they belong to whichever branch is the default.
pub async fn follow_new_default(connection: &mut PgConnection, project: ProjectId, default_ref: &str) -> Result<()> {
    sqlx::query!(
        "delete from history using checks where history.project_id = $1 and checks.id = check_id and trigger ->> 'ref' is not null",
        project.0
    )
    .execute(&mut *connection)
    .await?;
    let checks = sqlx::query!(
        r#"select id, coalesce(rerun_of, id) as "position!" from checks
           where project_id = $1 and state = 'finished' and trigger ->> 'ref' = $2 order by id"#,
        project.0,
        default_ref
    );
    let mut branch = BranchState::default();
    for check in checks.fetch_all(&mut *connection).await? {
        let (recipe, report) = load(connection, check.id.into()).await?;
        add(connection, project, check.position.into(), &branch, &recipe, &report).await?;
        branch.update(check.position.into(), &recipe, &report, None);
    }
    Ok(())
}

/// For a check that ends after a newer one: the faults of the last conclusive check up to its own place.
async fn branch_at(connection: &mut PgConnection, project: ProjectId, position: CheckId) -> Result<BranchState> {
    let before = sqlx::query_scalar!(
        "select check_id from history where project_id = $1 and is_conclusive and position <= $2 order by position desc limit 1",
        project.0,
        position.0
    );
    let mut branch = BranchState::default();
    if let Some(check) = before.fetch_optional(&mut *connection).await? {
        let (recipe, report) = load(connection, check.into()).await?;
        branch.update(position, &recipe, &report, None);
    }
    Ok(branch)
}

async fn load(connection: &mut PgConnection, check: CheckId) -> Result<(Recipe, Report)> {
    let row = sqlx::query!(
        r#"select recipe as "recipe!: Json<Recipe>", report as "report!: Json<Report>" from checks where id = $1"#,
        check.0
    );
    let row = row.fetch_one(connection).await?;
    Ok((row.recipe.0, row.report.0))
}

fn entry(report: &Report, verdict: Verdict, untested: Vec<Factor>, ended_at: DateTime<Utc>) -> Entry {
    let fault = |root: &Difference| Fault {
        difference: root.id.clone(),
        location: root.location.clone(),
        cause: root.cause,
        factors: root.factors.clone(),
        waived: report.waiver_of(root).is_some(),
    };
    let mut kinds = BTreeSet::new();
    let mut faults: Vec<_> = report
        .roots()
        .map(fault)
        .filter(|fault| kinds.insert((fault.waived, fault.cause, fault.factors.clone())))
        .collect();
    faults.sort_by_key(|fault| fault.waived);
    let frequency = |&Rate { ref toolchain, runs, differing, low, high, .. }: &Rate| Frequency {
        toolchain: toolchain.clone(),
        runs,
        differing,
        low,
        high,
    };
    let mismatch = report.against.as_ref().filter(|against| !against.passes()).map(|against| against.summary.clone());
    Entry {
        check: report.id,
        commit: report.commit.clone(),
        ended_at,
        verdict,
        match_result: report.match_result(),
        passes: report.passes() && untested.is_empty(),
        untested,
        lack: report.shortfall.clone().or(mismatch),
        effects: report.factors.iter().map(|(factor, finding)| (*factor, finding.effect)).collect(),
        faults,
        rates: report.rates.iter().map(frequency).collect(),
        generator_repeats: report
            .stressed_steps
            .iter()
            .filter(|step| step.kind == StepKind::Generator)
            .map(|step| (step.wrote.clone(), step.repeats))
            .collect(),
    }
}

async fn insert(
    connection: &mut PgConnection,
    project: ProjectId,
    position: CheckId,
    report: &Report,
    entry: &Entry,
) -> Result<()> {
    let unstable = report.sections.rows.iter().filter(|row| row.stability.differs());
    let sections: Vec<_> =
        unstable.map(|row| UnstableSection { location: row.location.clone(), stability: row.stability }).collect();
    let faulty_sections = sections.iter().filter(|_| entry.verdict == Verdict::Nondeterministic);
    let locations = report.roots().map(|root| &root.location).chain(faulty_sections.map(|section| &section.location));

    let has_tested_hosts = matches!(entry.effects.get(&Factor::Host), Some(Effect::Matters | Effect::NoEffect));
    let built = || report.unpatched_runs().filter(|run| has_tested_hosts && run.outcome == RunOutcome::Built);
    let disagrees =
        |run: &&Run| report.roots().any(|root| root.factors.contains(&Factor::Host) && root.runs.contains(&run.id));
    sqlx::query!(
        "insert into history (project_id, position, check_id, team_id, verdict, is_conclusive, passes, causes, hosts,
                              disagreeing_hosts, places, entry, sections, has_all_sections)
         select $1, $2, id, team_id, verdict, $4, $5, $6, $7, $8, $9, $10, $11, $12 from checks where id = $3
         on conflict do nothing",
        project.0,
        position.0,
        report.id.0,
        is_conclusive(report, &entry.untested),
        entry.passes,
        &distinct(entry.faults.iter().filter(|fault| !fault.waived).map(|fault| fault.cause)),
        &distinct(built().map(|run| &run.host)),
        &distinct(built().filter(disagrees).map(|run| &run.host)),
        &distinct(locations.flatten().map(|place| &place.name)),
        Json(entry) as _,
        Json(&sections) as _,
        sections.len() == report.sections.unstable
    )
    .execute(connection)
    .await?;
    Ok(())
}

fn distinct(values: impl Iterator<Item = impl ToString>) -> Vec<String> {
    values.map(|value| value.to_string()).collect::<BTreeSet<_>>().into_iter().collect()
}
