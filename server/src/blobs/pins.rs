//! Which blobs a team has, asked in ways that keep the answer true.

use samebits_model::digest::Digest;
use samebits_model::ids::{CheckId, TeamId};
use sqlx::PgExecutor;

use super::{as_text, from_text};
use crate::error::Result;

/// Keeps the blobs from clean-up until the check ends, and returns those that its team lacks.
pub async fn pin(
    executor: impl PgExecutor<'_>,
    team: TeamId,
    check: CheckId,
    digests: &[Digest],
) -> Result<Vec<Digest>> {
    if digests.is_empty() {
        return Ok(Vec::new());
    }
    // The inner selects hide the list's length, for which Postgres would plan each call anew.
    let lacking = sqlx::query_scalar!(
        r#"with held as (
               select sha256 from unnest((select $3::text[])) wanted,
                   lateral (select sha256 from blobs where team_id = $2 and sha256 = wanted and not is_damaged for key share) blob
           ), pinned as (
               insert into pins (check_id, team_id, sha256) select $1, $2, sha256 from held order by sha256 on conflict do nothing
           )
           select unnest((select $3::text[])) as "lacking!" except select sha256 from held"#,
        check.0,
        team.0,
        &as_text(digests)
    );
    from_text(lacking.fetch_all(executor).await?)
}

/// Those of the digests for which the team has no blob. The others count as just used, so they stay for a while.
pub async fn lacking(executor: impl PgExecutor<'_>, team: TeamId, digests: &[Digest]) -> Result<Vec<Digest>> {
    if digests.is_empty() {
        return Ok(Vec::new());
    }
    let lacking = sqlx::query_scalar!(
        r#"with used as (update blobs set used_at = now() where team_id = $1 and sha256 = any($2) and not is_damaged returning sha256)
           select unnest($2::text[]) as "lacking!" except select sha256 from used"#,
        team.0,
        &as_text(digests)
    );
    from_text(lacking.fetch_all(executor).await?)
}
