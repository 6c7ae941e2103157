//! Lists and searches projects by their newest verdict, and by what the last check that could tell found.

use samebits_model::api::{Page, Project};
use samebits_model::difference::Cause;
use samebits_model::factor::Factor;
use samebits_model::history::{Entry, ListedProject};
use samebits_model::ids::{ProjectId, TeamId};
use samebits_model::report::Verdict;
use serde::Deserialize;
use sqlx::PgPool;
use sqlx::types::Json;
use utoipa::IntoParams;

use crate::checks;
use crate::error::{Error, Result};
use crate::paging::Paging;

const LONGEST_SEARCH: usize = 500;

#[derive(Default, Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Part of a project's name or of the name of a place that differs; or a whole cause, or a factor that matters.
    pub q: Option<String>,
    #[param(inline)]
    pub verdict: Option<Verdict>,
    /// Of a root difference that no waiver covers.
    #[param(inline)]
    pub cause: Option<Cause>,
    /// One that matters.
    #[param(inline)]
    pub factor: Option<Factor>,
    /// The whole name of an artifact, member, section or symbol that differs.
    pub section: Option<String>,
    /// Only those whose last check that could tell did not pass.
    #[serde(default)]
    pub regressed: bool,
}

impl Filter {
    pub fn words(&self) -> &str {
        self.q.as_deref().unwrap_or_default().trim()
    }
}

pub async fn get(pool: &PgPool, team: TeamId, project: ProjectId) -> Result<ListedProject> {
    let found = select(pool, team, Some(project), &Filter::default(), &Paging::default()).await?.pop();
    found.ok_or_else(|| Error::not_found("project"))
}

pub async fn search(pool: &PgPool, team: TeamId, filter: &Filter, paging: &Paging) -> Result<Page<ListedProject>> {
    if filter.words().len() > LONGEST_SEARCH {
        return Err(Error::invalid("q", format!("may be at most {LONGEST_SEARCH} bytes")));
    }
    Ok(paging.page(select(pool, team, None, filter, paging).await?, |listed| listed.project.name.clone()))
}

async fn select(
    pool: &PgPool,
    team: TeamId,
    only: Option<ProjectId>,
    filter: &Filter,
    paging: &Paging,
) -> Result<Vec<ListedProject>> {
    let rows = sqlx::query!(
        r#"select id, name, created_at, entry as "current?: Json<Entry>", nullif(found, entry) as "last_telling?: Json<Entry>",
                  (select id from checks where project_id = projects.id order by id desc limit 1) as latest
           from projects left join lateral (
               select verdict, entry from history where project_id = projects.id order by position desc limit 1
           ) newest on true left join lateral (
               select passes, causes, places, entry as found from history where project_id = projects.id and is_conclusive
               order by position desc limit 1
           ) conclusive on true
           where team_id = $1 and ($2::uuid is null or id = $2) and name > $3 and (not $10 or not passes)
             and ($5::text is null or verdict = $5) and ($6::text is null or $6 = any(causes))
             and ($7::text is null or found -> 'effects' ->> $7 = 'matters') and ($8::text is null or $8 = any(places))
             and (strpos(lower(name), lower($9)) > 0 or found -> 'effects' ->> lower($9) = 'matters'
                  or found -> 'faults' @> jsonb_build_array(jsonb_build_object('cause', lower($9)))
                  or exists (select from unnest(places) place where strpos(lower(place), lower($9)) > 0))
           order by name limit $4"#,
        team.0,
        only.map(|project| project.0),
        paging.after_name(),
        paging.rows(),
        filter.verdict.map(|verdict| verdict.to_string()),
        filter.cause.map(|cause| cause.to_string()),
        filter.factor.map(|factor| factor.to_string()),
        filter.section,
        filter.words(),
        filter.regressed
    )
    .fetch_all(pool)
    .await?;
    let latest = checks::list::summaries(pool, &rows.iter().filter_map(|row| row.latest).collect::<Vec<_>>()).await?;
    let projects = rows.into_iter().map(|row| ListedProject {
        project: Project {
            latest: latest.iter().find(|check| Some(check.id.0) == row.latest).cloned(),
            id: row.id.into(),
            name: row.name,
            created_at: row.created_at,
        },
        current: row.current.map(|entry| entry.0),
        last_telling: row.last_telling.map(|entry| entry.0),
    });
    Ok(projects.collect())
}
