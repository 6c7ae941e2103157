//! Puts a finished check into an in-toto statement.

use std::collections::{BTreeSet, HashMap};

use samebits_model::artifact::Artifact;
use samebits_model::attestation::{
    AttestedDifference, AttestedRun, AttestedSource, DigestSet, PREDICATE_TYPE, Predicate, STATEMENT_TYPE, Statement,
    Subject,
};
use samebits_model::difference::Difference;
use samebits_model::recipe::Recipe;
use samebits_model::report::{Report, Run, State};
use samebits_model::section::breadcrumb;
use samebits_model::task::Work;

use crate::check_state::CompletedTask;

/// It repeats the stored report, and judges nothing anew. An error says why there is nothing to attest.
pub fn statement(report: &Report, recipe: &Recipe, done: &[CompletedTask]) -> Result<Statement, &'static str> {
    if report.state != State::Finished {
        return Err("only a check that has finished can be attested");
    }
    let verdict = report.verdict.ok_or("a study has no verdict to attest")?;
    let recipe = report.package.as_ref().and_then(|package| package.recipe.as_deref()).unwrap_or(recipe);
    let machines: HashMap<_, _> = done.iter().map(|task| (task.id, &task.machine)).collect();
    let attested_run = |run: &Run| {
        let machine = machines.get(&run.id).copied().cloned().unwrap_or_default();
        AttestedRun {
            id: run.id,
            purpose: run.purpose,
            outcome: run.outcome,
            host: run.host.clone(),
            architecture: machine.architecture,
            kernel: machine.kernel,
            toolchain: run.toolchain.clone(),
            image: run.image.clone(),
            tools: machine.tools,
            varied: run.varied.clone(),
            artifacts: subjects(&run.artifacts),
        }
    };
    let attested_difference = |root: &Difference| AttestedDifference {
        location: breadcrumb(&root.location),
        summary: root.summary.clone(),
        factors: root.factors.clone(),
        waived: report.waiver_of(root).map(|waived| waived.reason.clone()),
    };

    // What a patched source gave is no artifact of this one.
    let runs: Vec<_> = report.unpatched_runs().map(attested_run).collect();
    let received = done.iter().rfind(|task| matches!(task.work, Work::Receive { .. }));
    let is_compared = report.against.as_ref().is_some_and(|against| against.run.is_some());
    let given = subjects(received.filter(|_| is_compared).and_then(CompletedTask::artifacts).unwrap_or_default());
    let built: BTreeSet<_> =
        runs.iter().flat_map(|run| &run.artifacts).filter(|built| !given.contains(built)).collect();
    if built.is_empty() && given.is_empty() {
        return Err("this check made no artifact to attest");
    }
    Ok(Statement {
        kind: STATEMENT_TYPE,
        subject: given.iter().chain(built).cloned().collect(),
        predicate_type: PREDICATE_TYPE,
        predicate: Predicate {
            check: report.id,
            url: report.url.clone(),
            project: report.project.clone(),
            created_at: report.created_at,
            passes: report.passes(),
            verdict,
            summary: report.summary.clone(),
            source: AttestedSource {
                location: recipe.source.clone().unwrap_or_default(),
                commit: report.commit.clone(),
            },
            recipe: recipe.clone(),
            given,
            against: report.against.clone(),
            runs,
            factors: report.factors.clone(),
            differences: report.roots().map(attested_difference).collect(),
            warnings: report.warnings.clone(),
        },
    })
}

/// A link's digest is of its target's name, and could pass for a file's.
fn subjects(artifacts: &[Artifact]) -> Vec<Subject> {
    let files = artifacts.iter().filter(|artifact| artifact.link.is_none());
    files.map(|file| Subject { name: file.path.clone(), digest: DigestSet { sha256: file.sha256 } }).collect()
}
