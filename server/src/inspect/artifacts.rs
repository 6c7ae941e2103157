//! Finds artifacts by their hash.

use samebits_model::api::Page;
use samebits_model::artifact::Artifact;
use samebits_model::ids::TeamId;
use samebits_model::inspection::FoundArtifact;
use serde::Deserialize;
use sqlx::PgPool;
use utoipa::IntoParams;
use uuid::Uuid;

use crate::error::{Error, Result};
use crate::paging::{Paging, foreign_key};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Wanted {
    /// A SHA-256, or at least its first six digits.
    pub sha256: String,
}

impl Wanted {
    /// People paste hashes as registries and `sha256sum` print them.
    pub fn digits(&self) -> Option<String> {
        let digits = self.sha256.split_whitespace().next()?.trim_start_matches("sha256:").to_ascii_lowercase();
        ((6..=64).contains(&digits.len()) && digits.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(digits)
    }
}

pub async fn find(pool: &PgPool, team: TeamId, wanted: &Wanted, paging: &Paging) -> Result<Page<FoundArtifact>> {
    let digits = wanted.digits().ok_or_else(|| Error::invalid("sha256", "must be 6 to 64 hex digits"))?;
    let (before_hash, before_run, before_ordinal) = match &paging.after {
        Some(key) => parse_key(key).filter(|(hash, ..)| hash.starts_with(&digits)).ok_or_else(foreign_key)?,
        None => (format!("{digits:f<64}"), Uuid::max(), 0),
    };
    // The limit inside the lateral join keeps the planner on the index of hashes, however common this one is.
    let rows = sqlx::query!(
        r#"select path, sha256, size, executable, link, run_id, ordinal, maker.*
           from artifacts cross join lateral (
               select check_id, commit, projects.id as project_id, name, machine ->> 'host' as "host!",
                      (study is not null or work ->> 'purpose' = 'fix') is true as "is_altered!"
               from tasks join checks on checks.id = check_id
                   join projects on projects.id = coalesce(project_id, studied_project_id)
               where tasks.id = run_id limit 1
           ) maker
           where team_id = $1 and sha256 >= $2 and (sha256, run_id, ordinal) < ($3, $4, $5)
           order by sha256 desc, run_id desc, ordinal desc limit $6"#,
        team.0,
        format!("{digits:0<64}"),
        before_hash,
        before_run,
        before_ordinal,
        paging.rows()
    );
    let page = paging.page(rows.fetch_all(pool).await?, |row| format!("{}.{}.{}", row.sha256, row.run_id, row.ordinal));
    let found = page.items.into_iter().map(|row| {
        let (sha256, size) = (row.sha256.parse()?, row.size as u64);
        Ok(FoundArtifact {
            artifact: Artifact { path: row.path, sha256, size, executable: row.executable, link: row.link },
            project_id: row.project_id.into(),
            project: row.name,
            check: row.check_id.into(),
            commit: row.commit.filter(|_| !row.is_altered),
            is_altered: row.is_altered,
            run: row.run_id.into(),
            host: row.host,
        })
    });
    Ok(Page { items: found.collect::<Result<_>>()?, next: page.next })
}

fn parse_key(key: &str) -> Option<(String, Uuid, i32)> {
    let mut parts = key.splitn(3, '.');
    Some((parts.next()?.into(), parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}
