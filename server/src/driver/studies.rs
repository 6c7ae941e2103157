//! Starts experiments and bisections. From there on each is a row of `checks`, and is read and cancelled as one.

use chrono::Utc;
use samebits_model::ids::{CheckId, ProjectId, TeamId};
use samebits_model::project::Trigger;
use samebits_model::recipe::Recipe;
use samebits_model::report::Report;
use samebits_model::study::{Bisection, NewStudy, Study};
use sqlx::PgConnection;
use sqlx::types::Json;

use super::start;
use crate::app::App;
use crate::auth::Caller;
use crate::checks::{self, Check};
use crate::error::{Error, Result};
use crate::projects::settings;
use crate::{blobs, projects, quota};

/// What is studied.
struct Subject {
    team: TeamId,
    recipe: Recipe,
    /// A check passes on its rights with it, so that a fork's recipe never gets the project's secrets.
    trigger: Trigger,
    check: Option<CheckId>,
}

pub async fn start(app: &App, caller: &Caller, wanted: NewStudy) -> Result<CheckId> {
    let NewStudy { recipe, check, experiment, bisection, repository } = wanted;
    let check = match check {
        Some(id) => Some(checks::find(&app.pool, caller, id).await?),
        None => None,
    };
    let mut transaction = app.pool.begin().await?;
    let subject = match (recipe, check) {
        (Some(recipe), None) => {
            recipe.check().map_err(|message| Error::invalid("recipe", message))?;
            Subject { team: caller.team, recipe, trigger: Trigger::default(), check: None }
        }
        (None, Some(check)) => subject_of(&mut transaction, check).await?,
        _ => return Err(Error::invalid("recipe", "give exactly one of `recipe` and `check`")),
    };
    let id =
        insert(app, &mut transaction, &subject, &Study { experiment, bisection, repository }, &caller.name).await?;
    start::admit(app, &mut transaction, subject.team).await?;
    transaction.commit().await?;
    Ok(id)
}

/// For a check that has regressed, if its project wants that and the quota allows. It is not held to the queue's cap, which must not keep that check from ending.
pub async fn bisect_regression(
    app: &App,
    transaction: &mut PgConnection,
    check: Check,
    project: ProjectId,
    mut bisection: Bisection,
    report: &Report,
) -> Result<Option<CheckId>> {
    if !settings::load(&mut *transaction, project).await?.bisect_regressions {
        return Ok(None);
    }
    match quota::refuse_if_used_up(transaction, check.team).await {
        Err(Error::TooBusy { .. }) => return Ok(None),
        admitted => admitted?,
    }
    if let Some(rate) = report.rates.iter().find(|rate| rate.differing > 0) {
        bisection.toolchain = Some(rate.toolchain.clone());
        bisection.rate =
            (f64::from(rate.differing) / f64::from(rate.runs) / 2.0).clamp(Bisection::RAREST, bisection.rate);
    }
    let subject = subject_of(transaction, check).await?;
    let study = Study { experiment: None, bisection: Some(bisection), repository: None };
    if study.validate(&subject.recipe).is_err() {
        return Ok(None);
    }
    // Ending a check starts a study, and starting a study can end it.
    Box::pin(insert(app, transaction, &subject, &study, "a regression")).await.map(Some)
}

/// The same study once more, if that is what the check is.
pub async fn rerun(app: &App, check: Check, by: &str) -> Result<Option<CheckId>> {
    let mut transaction = app.pool.begin().await?;
    let row =
        sqlx::query!(r#"select study as "study: Json<Study>", studied_check_id from checks where id = $1"#, check.id.0);
    let row = row.fetch_one(&mut *transaction).await?;
    let Some(study) = row.study else { return Ok(None) };
    let subject = Subject { check: row.studied_check_id.map(CheckId), ..subject_of(&mut transaction, check).await? };
    let id = insert(app, &mut transaction, &subject, &study, by).await?;
    start::admit(app, &mut transaction, check.team).await?;
    transaction.commit().await?;
    Ok(Some(id))
}

async fn subject_of(connection: &mut PgConnection, check: Check) -> Result<Subject> {
    let row = sqlx::query!(
        r#"select coalesce(nullif(report #> '{package,recipe}', 'null'), recipe) as "recipe!: Json<Recipe>", commit,
                  trigger as "trigger: Json<Trigger>", recipe_lookup is null as "is_known!"
           from checks where id = $1"#,
        check.id.0
    );
    let row = row.fetch_one(connection).await?;
    if !row.is_known {
        return Err(Error::conflict("this check has not read its commit's recipe"));
    }
    let recipe = row.recipe.0.at_commit(row.commit);
    Ok(Subject { team: check.team, recipe, trigger: row.trigger.0, check: Some(check.id) })
}

async fn insert(
    app: &App,
    transaction: &mut PgConnection,
    subject: &Subject,
    study: &Study,
    by: &str,
) -> Result<CheckId> {
    let Subject { team, recipe, trigger, check } = subject;
    study.validate(recipe).map_err(|(field, message)| Error::invalid(field, message))?;
    let source = recipe.source.as_ref().ok_or_else(|| Error::invalid("recipe.source", "a server needs a source"))?;
    let uploads = [
        ("recipe.source.upload", source.upload),
        ("repository.upload", study.repository.as_ref().map(|repository| repository.upload)),
    ];
    let (id, project) = (CheckId::generate(), projects::find_or_create(transaction, *team, &recipe.name).await?);
    sqlx::query!(
        "insert into checks (id, team_id, recipe, study, studied_project_id, studied_check_id, trigger, submitted_by, created_at, planned_runs)
         values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        id.0,
        team.0,
        Json(recipe) as _,
        Json(study) as _,
        project.0,
        check.map(|check| check.0),
        Json(trigger) as _,
        by,
        Utc::now(),
        study.planned_runs() as i32
    )
    .execute(&mut *transaction)
    .await?;
    let started = Check { id, team: *team };
    for (field, upload) in uploads {
        if !blobs::pin(&mut *transaction, started.team, started.id, upload.as_slice()).await?.is_empty() {
            return Err(Error::invalid(field, "this team has no such upload; send it to /api/v1/uploads first"));
        }
    }
    super::advance(app, transaction, started).await?;
    Ok(id)
}
