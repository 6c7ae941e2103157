//! Tries a draft on the recorded steps, before it costs two full builds.
//!
//! That works for a draft that sets a variable, such as `SOURCE_DATE_EPOCH`, which only some tools obey. Any other draft
//! changes a command line, and only a build with the patch can tell what that line becomes.

use std::collections::BTreeSet;

use samebits_model::factor::Factor;
use samebits_model::recipe::{COMMIT_DATE, SOURCE_DATE_EPOCH};
use samebits_model::task::Purpose;

use crate::build_spec::{BuildSpec, DATE_WITHOUT_COMMIT};
use crate::check::initial_runs::{InitialRuns, ToolchainRuns};
use crate::placement::Hosts;
use crate::task_cache::{Pending, TaskCache, request_all};
use crate::task_key;

/// Whether the factor still moves the steps' output when they have this variable.
pub fn has_no_effect<'e>(
    tasks: &TaskCache<'e>,
    initial_runs: &InitialRuns<'e>,
    factor: Factor,
    variable: &(String, String),
) -> Result<bool, Pending> {
    let [ToolchainRuns { spec, baseline, diagnosis, .. }] = &initial_runs.toolchains[..] else { return Ok(false) };
    if diagnosis.steps.is_none() || !diagnosis.unexplained.is_empty() {
        return Ok(false);
    }
    let (name, value) = variable.clone();
    let date = spec.held.source_date.map_or(DATE_WITHOUT_COMMIT, |date| date.timestamp()).to_string();
    let variable = &if name == SOURCE_DATE_EPOCH && value == COMMIT_DATE { (name, date) } else { (name, value) };
    let scope = format!("draft-{}", task_key::digest(variable));
    let sliced = BuildSpec { scope, steps: diagnosis.steps, step_variable: Some(variable.clone()), ..spec.clone() };
    let hosts = Hosts::new(tasks.state, &spec.needs(), &baseline.machine).preferring(baseline.host());
    let plans = [("held".into(), BTreeSet::new()), (factor.to_string(), [factor].into())];
    let runs =
        request_all(plans.map(|(name, varied)| sliced.run(tasks, &name, Purpose::Fix, varied, 0, hosts.clone())))?;
    Ok(runs[0].host() == runs[1].host() && tasks.differ(runs[0], runs[1]))
}
