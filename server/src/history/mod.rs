//! The table `history`, which gains a row as each check finishes. Every query that reads it looks at a bounded number of
//! entries for each project, so a longer history makes none of them slower.

pub mod hosts;
pub mod overview;
pub mod page;
pub mod record;
pub mod tools;

use samebits_model::history::Entry;
use samebits_model::ids::CheckId;
use samebits_model::report::Stability;
use samebits_model::section::Place;
use serde::{Deserialize, Serialize};
use sqlx::PgPool;
use sqlx::types::Json;

use crate::error::Result;

#[derive(Serialize, Deserialize)]
struct UnstableSection {
    location: Vec<Place>,
    stability: Stability,
}

/// The last pass of the default branch before a check of any branch.
pub async fn pass_before(pool: &PgPool, check: CheckId) -> Result<Option<Entry>> {
    let entry = sqlx::query_scalar!(
        r#"select entry as "entry: Json<Entry>" from checks cross join lateral (
               select entry from history
               where project_id = checks.project_id and passes and position < coalesce(rerun_of, id) order by position desc limit 1
           ) pass where id = $1"#,
        check.0
    );
    Ok(entry.fetch_optional(pool).await?.map(|entry| entry.0))
}
