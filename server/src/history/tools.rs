//! What changed in a project's tools since its last pass.

use std::collections::{BTreeMap, BTreeSet};

use samebits_model::history::{ToolChange, ToolChanges};
use samebits_model::ids::{CheckId, ProjectId};
use samebits_model::machine::Machine;
use samebits_model::recipe::Toolchain;
use sqlx::PgPool;
use sqlx::types::Json;

use crate::error::Result;

type Versions = BTreeMap<String, BTreeSet<String>>;

pub async fn changes(pool: &PgPool, project: ProjectId) -> Result<ToolChanges> {
    let newest = sqlx::query_scalar!(
        "select check_id from history where project_id = $1 order by position desc limit 1",
        project.0
    );
    let nothing = ToolChanges { last_pass: None, changes: Vec::new() };
    let Some(newest) = newest.fetch_optional(pool).await?.map(CheckId) else { return Ok(nothing) };
    let Some(last_pass) = super::pass_before(pool, newest).await? else { return Ok(nothing) };
    let (before, after) = (versions(pool, last_pass.check).await?, versions(pool, newest).await?);
    let tools: BTreeSet<_> = before.keys().chain(after.keys()).collect();
    // A check that never came to build says nothing of its tools.
    let changed = tools.into_iter().filter(|tool| !after.is_empty() && before.get(*tool) != after.get(*tool));
    let list = |versions: &Versions, tool| versions.get(tool).into_iter().flatten().cloned().collect();
    let changes =
        changed.map(|tool| ToolChange { tool: tool.clone(), before: list(&before, tool), after: list(&after, tool) });
    Ok(ToolChanges { changes: changes.collect(), last_pass: Some(last_pass) })
}

/// The tools of the hosts that built, and what the recipe's toolchains set.
async fn versions(pool: &PgPool, check: CheckId) -> Result<Versions> {
    let rows = sqlx::query!(
        r#"select distinct machine as "machine!: Json<Machine>", recipe -> 'toolchain' as "toolchains: Json<Vec<Toolchain>>"
           from tasks join checks on checks.id = check_id
           where check_id = $1 and tasks.state = 'done' and work ->> 'kind' = 'build'"#,
        check.0
    );
    let mut versions = Versions::new();
    for row in rows.fetch_all(pool).await? {
        let toolchains = row.toolchains.into_iter().flat_map(|toolchains| toolchains.0).map(|toolchain| {
            let variables = toolchain.env.iter().map(|(name, value)| format!("{name}={value}"));
            let settings: Vec<_> = toolchain.image.into_iter().chain(toolchain.requires).chain(variables).collect();
            (format!("toolchain {}", toolchain.name), settings.join(" "))
        });
        let Json(Machine { tools, kernel, .. }) = row.machine;
        for (tool, version) in tools.into_iter().chain([("kernel".into(), kernel)]).chain(toolchains) {
            versions.entry(tool).or_default().insert(version);
        }
    }
    Ok(versions)
}
