//! Compares arms with the control. Run n of every arm goes out together, with one plan, to one host.

use std::collections::BTreeSet;

use samebits_model::factor::Factor;
use samebits_model::recipe::Toolchain;
use samebits_model::report::Report;
use samebits_model::study::{Arm, ArmFinding, ArmReport, Experiment, ExperimentAnswer, ExperimentReport};
use samebits_model::task::{Purpose, Snapshot, Tracing};
use samebits_model::text::list;
use statrs::stats_tests::{Alternative, fishers_exact};

use super::steps::{Turns, is_worth_slicing};
use super::{HostRotation, deviating, flags, spec_at, toolchain};
use crate::build_spec::{BuildSpec, BuildStop, fetch};
use crate::check::initial_runs::unmatched_glob;
use crate::check_state::CompletedTask;
use crate::rates::interval;
use crate::task_cache::{Pending, TaskCache};

pub const SIGNIFICANCE: f64 = 0.05;

/// What every arm has in common.
pub struct Setting<'l, 'e> {
    pub tasks: &'l TaskCache<'e>,
    source: &'e Snapshot,
    pub control: BuildSpec<'e>,
    turns: Turns<'l, 'e>,
    factors: BTreeSet<Factor>,
}

pub fn plan(tasks: &TaskCache, experiment: &Experiment, report: &mut Report) {
    let mut result = ExperimentReport::default();
    (result.answer, report.summary) = match compare(tasks, experiment, &mut result) {
        Ok((answer, summary)) => (Some(answer), summary),
        Err(BuildStop::Pending) => (None, "No answer yet.".into()),
        Err(BuildStop::Failed(failure)) => {
            let summary = format!("Failed: in the control, {failure}.");
            report.failure = Some(failure);
            (Some(ExperimentAnswer::Failed), summary)
        }
    };
    report.commit = tasks.peek(|| fetch(tasks)).ok().and_then(|source| source.commit.clone());
    report.experiment = Some(result);
}

fn compare(
    tasks: &TaskCache,
    experiment: &Experiment,
    result: &mut ExperimentReport,
) -> Result<(ExperimentAnswer, String), BuildStop> {
    let (source, own) = (fetch(tasks)?, toolchain(tasks, None));
    let toolchains: Vec<_> = experiment.arms.iter().map(|arm| toolchain(tasks, arm.toolchain.as_deref())).collect();
    let rotation = HostRotation::new(tasks, toolchains.iter().chain([&own]));
    let (control, baseline) = BuildSpec::new(tasks, own, source)
        .traced(Tracing::Inputs)
        .prepared(tasks)?
        .baseline(tasks, rotation.host(0))?;
    let turns = Turns { tasks, rotation, guilty: Vec::new() };
    let mut setting = Setting { tasks, source, factors: control.free_factors(), control, turns };
    let specs: Vec<_> = experiment.arms.iter().map(|arm| setting.spec(arm)).collect();
    if !tasks.is_idle() {
        return Err(BuildStop::Pending);
    }

    setting.find_guilty_steps(baseline, experiment.runs)?;
    let later =
        (1..=experiment.runs).filter_map(|turn| setting.turns.run(&setting.control, &setting.factors, turn).ok());
    let runs: Vec<_> = [baseline].into_iter().chain(later).collect();
    let control = ArmReport { finding: ArmFinding::Control, ..tally(tasks, "control", &runs) };
    let threshold = SIGNIFICANCE / experiment.arms.len().max(1) as f64;
    result.arms.push(control.clone());
    for (arm, spec) in experiment.arms.iter().zip(specs) {
        result.arms.push(setting.try_arm(&arm.name, &spec, experiment.runs, &control, threshold));
    }
    if !tasks.is_idle() {
        result.arms[1..]
            .iter_mut()
            .filter(|arm| arm.finding != ArmFinding::Failed)
            .for_each(|arm| arm.finding = ArmFinding::Running);
        return Err(BuildStop::Pending);
    }
    if let Some(failure) = runs.iter().find_map(|run| run.failure()).filter(|_| control.runs.is_empty()) {
        return Err(BuildStop::Failed(failure));
    }
    let search = if control.deviating > 0 { flags::search(&setting, experiment, &control, result)? } else { None };
    let (answer, mut summary) = answer(result, search);
    if !setting.turns.guilty.is_empty() {
        let programs: BTreeSet<_> = setting.turns.guilty.iter().map(|step| &step.program).collect();
        summary +=
            &format!(" Most runs repeated only {}, so a rare fault in another step would not show.", list(programs));
    }
    Ok((answer, summary))
}

/// `search` is why the search of flags was not made in full, if it was not.
fn answer(result: &ExperimentReport, search: Option<String>) -> (ExperimentAnswer, String) {
    let (control, arms) = (&result.arms[0], &result.arms[1..]);
    let named = |finding| list(arms.iter().filter(|arm| arm.finding == finding).map(|arm| format!("`{}`", arm.name)));
    let rate = format!("The control deviated in {} of {} runs.", control.deviating, control.runs.len());
    let failures: String =
        arms.iter().filter_map(|arm| Some(format!(" In `{}`, {}.", arm.name, arm.failure.as_ref()?))).take(3).collect();
    let (cured, lucky) = (named(ArmFinding::Cured), named(ArmFinding::Inconclusive));
    let (answer, summary) = if !arms.is_empty() && arms.iter().all(|arm| arm.finding == ArmFinding::Failed) {
        (ExperimentAnswer::Failed, "Failed: no arm but the control builds.".into())
    } else if control.deviating == 0 {
        let runs = control.runs.len();
        (
            ExperimentAnswer::Inconclusive,
            format!("Inconclusive: the control never deviated in {runs} runs, so there was no fault to cure."),
        )
    } else if !result.curing_flags.is_empty() {
        let caveat = search.map(|why| format!(" A smaller set may exist, because {why}.")).unwrap_or_default();
        (ExperimentAnswer::Cured, format!("Cured: the build reproduces {}. {rate}{caveat}", list(&result.curing_flags)))
    } else if !cured.is_empty() {
        (ExperimentAnswer::Cured, format!("Cured: {cured} never deviated. {rate}"))
    } else if let Some(why) = search
        .or((!lucky.is_empty()).then(|| format!("{lucky} never deviated, but with so few runs that could be luck")))
    {
        (ExperimentAnswer::Inconclusive, format!("Inconclusive: {why}. {rate}"))
    } else {
        (ExperimentAnswer::NotCured, format!("Not cured: every arm that builds still deviates. {rate}"))
    };
    (answer, summary + &failures)
}

impl<'e> Setting<'_, 'e> {
    /// Makes the control's turns a few at a time until one differs, since the later ones may then be step runs.
    fn find_guilty_steps(&mut self, held: &'e CompletedTask, runs: u32) -> Result<(), Pending> {
        if is_worth_slicing(held) && self.turns.first_differing(&self.control, held).is_none() {
            let turns = (1..=runs).map(|turn| self.turns.run(&self.control, &self.factors, turn));
            if turns.filter(Result::is_err).take(self.tasks.state.slots.max(1)).count() > 0 {
                return Err(Pending);
            }
        }
        self.turns.learn_from(&self.control, held)
    }

    pub fn spec(&self, arm: &Arm) -> Result<BuildSpec<'e>, BuildStop> {
        let mut toolchain: Toolchain = toolchain(self.tasks, arm.toolchain.as_deref());
        toolchain.env.extend(arm.env.clone());
        let spec = match &arm.rev {
            Some(rev) => spec_at(self.tasks, rev, toolchain)?,
            None => BuildSpec::new(self.tasks, toolchain, self.source),
        };
        let held = spec.held.supervised_like(&self.control.held);
        let command = arm.build.clone().unwrap_or_else(|| spec.command.clone());
        let scope = format!("arm-{}", samebits_model::digest::Digest::of(&arm.name).short());
        BuildSpec { scope, command, held, tracing: Tracing::Inputs, ..spec }
            .patched(self.tasks, arm.patch.as_deref())?
            .prepared(self.tasks)
    }

    pub fn try_arm(
        &self,
        name: &str,
        spec: &Result<BuildSpec<'e>, BuildStop>,
        runs: u32,
        control: &ArmReport,
        threshold: f64,
    ) -> ArmReport {
        let spec = match spec {
            Ok(spec) => spec,
            Err(BuildStop::Pending) => return tally(self.tasks, name, &[]),
            Err(BuildStop::Failed(failure)) => {
                return ArmReport {
                    finding: ArmFinding::Failed,
                    failure: Some(failure.message.clone()),
                    ..tally(self.tasks, name, &[])
                };
            }
        };
        let run = |turn| self.turns.run(spec, &self.factors, turn).ok();
        let broken = self.tasks.peek(|| run(0)).filter(|held| held.failure().is_some());
        let done: Vec<_> = broken.map_or_else(|| (0..=runs).filter_map(run).collect(), |held| vec![held]);
        let arm = tally(self.tasks, name, &done);
        let p_value = fisher(arm.deviating, arm.runs.len(), control);
        let is_rarer = arm.deviating as usize * control.runs.len() < control.deviating as usize * arm.runs.len();
        let finding = match (arm.deviating, p_value < threshold) {
            _ if arm.failure.is_some() => ArmFinding::Failed,
            _ if done.len() <= runs as usize => ArmFinding::Running,
            (0, true) => ArmFinding::Cured,
            (0, false) => ArmFinding::Inconclusive,
            (_, true) if is_rarer => ArmFinding::Better,
            (_, true) => ArmFinding::Worse,
            (_, false) => ArmFinding::NotCured,
        };
        ArmReport { finding, p_value: (!arm.runs.is_empty()).then_some(p_value), ..arm }
    }
}

pub fn fisher(deviating: u32, runs: usize, control: &ArmReport) -> f64 {
    let row = |deviating: u32, runs: usize| [u64::from(deviating), runs as u64 - u64::from(deviating)];
    let ([a, b], [c, d]) = (row(deviating, runs), row(control.deviating, control.runs.len()));
    fishers_exact(&[a, b, c, d], Alternative::TwoSided).map_or(1.0, |p| p.min(1.0))
}

fn tally(tasks: &TaskCache, name: &str, done: &[&CompletedTask]) -> ArmReport {
    let (held, varied): (Vec<&CompletedTask>, Vec<_>) =
        done.iter().filter(|run| tasks.result(run).is_some()).partition(|run| run.purpose() == Some(Purpose::Baseline));
    let runs: Vec<_> = varied.iter().map(|run| run.id).collect();
    let deviating = deviating_from(tasks, held.first().copied(), &varied);
    let (low, high) = interval(deviating, runs.len() as u32);
    let failure = done.iter().find_map(|run| run.failure()).map(|failure| failure.message);
    let failure = failure.or_else(|| {
        let glob = unmatched_glob(tasks.recipe, done.iter().copied()).filter(|_| !runs.is_empty())?;
        Some(format!("the build made no file that matches `{glob}`"))
    });
    ArmReport { name: name.into(), finding: ArmFinding::Running, runs, deviating, low, high, p_value: None, failure }
}

/// A rare fault may have struck the held run itself. The sign of that is a result which most varied runs share, but not all.
fn deviating_from(tasks: &TaskCache, held: Option<&CompletedTask>, varied: &[&CompletedTask]) -> u32 {
    let from_commonest = deviating(tasks, varied);
    match held {
        Some(held) if from_commonest == 0 || 3 * from_commonest as usize >= varied.len() => {
            varied.iter().filter(|run| tasks.differ(held, run)).count() as u32
        }
        _ => from_commonest,
    }
}
