//! The checks of a list of packages, started together and read as one table.

use samebits_model::api::Page;
use samebits_model::ids::{TeamId, VerificationId};
use samebits_model::package::{NewVerification, Verification, VerificationSummary, VerifiedPackage};
use samebits_model::recipe::Recipe;
use samebits_packages::list::{self, Entry};
use sqlx::PgConnection;
use sqlx::types::Json;

use crate::app::App;
use crate::auth::Caller;
use crate::driver::start::{self, Submission};
use crate::error::{Error, Result};
use crate::paging::Paging;

/// Each package's check stores them again.
const KEYS_BYTES: usize = 64 * 1024;

pub async fn start(app: &App, caller: &Caller, wanted: &NewVerification) -> Result<VerificationId> {
    if wanted.recipe.len() > KEYS_BYTES {
        return Err(Error::invalid("recipe", format!("may be at most {KEYS_BYTES} bytes")));
    }
    let (mut recipes, mut unchecked) = (Vec::new(), Vec::new());
    for entry in list::parse(&wanted.packages).map_err(|message| Error::invalid("packages", message))? {
        match entry {
            Entry::Package(purl) => recipes.push(
                Recipe::of_package(&purl, wanted.recipe.as_bytes()).map_err(|error| Error::invalid("recipe", error))?,
            ),
            Entry::Unverifiable { entry, why } => unchecked.push(VerifiedPackage::unchecked(entry, why)),
        }
    }
    // Two lists then make their projects in one order, and cannot wait for each other.
    recipes.sort_by(|a, b| a.name.cmp(&b.name));

    let (id, mut transaction) = (VerificationId::generate(), app.pool.begin().await?);
    sqlx::query!(
        "insert into verifications (id, team_id, submitted_by, unchecked) values ($1, $2, $3, $4)",
        id.0,
        caller.team.0,
        caller.name,
        Json(unchecked) as _
    )
    .execute(&mut *transaction)
    .await?;
    for recipe in recipes {
        let submission = Submission { verification: Some(id), ..Submission::new(recipe, &caller.name) };
        start::start_in(app, &mut transaction, caller.team, &submission).await?;
    }
    transaction.commit().await?;
    Ok(id)
}

/// Also returns its team.
pub async fn read(app: &App, caller: &Caller, id: VerificationId) -> Result<(Verification, TeamId)> {
    let row = sqlx::query!(
        r#"select team_id, unchecked as "unchecked: Json<Vec<VerifiedPackage>>" from verifications where id = $1"#,
        id.0
    );
    let row = row.fetch_optional(&app.pool).await?.filter(|row| caller.teams.includes(row.team_id.into()));
    let row = row.ok_or_else(|| Error::not_found("verification"))?;
    let checks = sqlx::query!(
        r#"select checks.id, projects.name, state, match_result, passes is true as "passes!", summary
           from checks join projects on projects.id = project_id where verification_id = $1 order by checks.id"#,
        id.0
    );
    let mut packages = Vec::new();
    for check in checks.fetch_all(&app.pool).await? {
        packages.push(VerifiedPackage {
            package: check.name,
            check: Some(check.id.into()),
            state: check.state.parse()?,
            result: check.match_result.as_deref().map(str::parse).transpose()?,
            passes: check.passes,
            summary: check.summary,
        });
    }
    packages.extend(row.unchecked.0);
    Ok((Verification { id: Some(id), url: Some(link(app, id)), ..Verification::of(packages) }, row.team_id.into()))
}

/// Newest first.
pub async fn list(app: &App, team: TeamId, paging: &Paging) -> Result<Page<VerificationSummary>> {
    let rows = sqlx::query!(
        r#"select id, submitted_by, created_at, checks as "checks!", passed as "passed!"
           from verifications, lateral (
               select count(*) as checks, count(*) filter (where passes) as passed from checks where verification_id = verifications.id
           ) counts
           where team_id = $1 and id < $2 order by id desc limit $3"#,
        team.0,
        paging.before_id()?,
        paging.rows()
    );
    let summaries = rows.fetch_all(&app.pool).await?.into_iter().map(|row| VerificationSummary {
        id: row.id.into(),
        url: link(app, row.id.into()),
        submitted_by: row.submitted_by,
        created_at: row.created_at,
        checks: row.checks as u64,
        passed: row.passed as u64,
    });
    Ok(paging.page(summaries.collect(), |summary| summary.id.to_string()))
}

/// For a transaction that has deleted one of its checks.
pub async fn delete_if_empty(transaction: &mut PgConnection, id: VerificationId) -> Result<()> {
    // Of two deletions at once, the later then sees the earlier.
    sqlx::query!("select id from verifications where id = $1 for no key update", id.0)
        .fetch_all(&mut *transaction)
        .await?;
    sqlx::query!(
        "delete from verifications where id = $1 and not exists (select from checks where verification_id = $1)",
        id.0
    )
    .execute(transaction)
    .await?;
    Ok(())
}

pub fn link(app: &App, id: VerificationId) -> String {
    app.link(&format!("/verifications/{id}"))
}
