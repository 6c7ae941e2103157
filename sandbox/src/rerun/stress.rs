//! Repeats each step of a stress set alone, under seed after seed, until it has had its share or the time is up.
//!
//! The step that has had the least time goes next, so a slow one cannot crowd out the others. A recording may lack something
//! that the step needs, so other bytes count only if another repeat gives the recorded ones. Each seeded factor is then
//! tried alone, which gives the plans for a full build to confirm.

use std::collections::BTreeSet;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::Result;
use samebits_model::factor::Factor;
use samebits_model::plan::Plan;
use samebits_model::stress::{Finding, STEPS_FILE, StepKind, StepRecording, StepTally, TALLIES_FILE};

use super::command::CommandRunner;
use super::files::Store;
use super::{Repeat, Settings};
use crate::inside::Launch;

/// These take in each kind of schedule.
const SCHEDULE_ROUNDS: u32 = 4;
/// A generator gets this many times the time of another step.
const GENERATOR_SHARE: u32 = 4;
const MOST_ISOLATED: usize = 2;

struct Step<'a> {
    recorded: &'a StepRecording,
    plan: &'a Plan,
    runner: CommandRunner<'a>,
    tally: StepTally,
    spent: Duration,
    is_done: bool,
    /// In its last repeat.
    has_failed: bool,
}

pub fn run(settings: &Settings, launch: &Launch, seconds: f64) -> Result<()> {
    let folder = &settings.output;
    let recordings: Vec<StepRecording> = serde_json::from_slice(&fs::read(folder.join(STEPS_FILE))?)?;
    let mut steps = Vec::new();
    for recorded in &recordings {
        let runner = CommandRunner::new(settings, launch, &recorded.recording, Store::new(folder))?;
        let (tally, spent) = Default::default();
        steps.push(Step { recorded, plan: &settings.plan, runner, tally, spent, is_done: false, has_failed: false });
    }
    let budget = Duration::try_from_secs_f64(seconds)?;
    if settings.plan.is_stress_round() {
        try_seeds(&mut steps, budget);
    } else {
        try_further_values(&mut steps, budget);
    }
    let tallies: Vec<_> = steps.into_iter().map(|step| step.tally).collect();
    Ok(fs::write(folder.join(TALLIES_FILE), serde_json::to_vec(&tallies)?)?)
}

fn try_seeds(steps: &mut [Step], budget: Duration) {
    let (mut deadline, mut isolated) = (Instant::now() + budget, 0);
    while let Some(step) =
        steps.iter_mut().filter(|step| step.can_go_on(deadline)).min_by_key(|step| step.weighted_time())
    {
        let (varied, round) = (step.plan.varied.clone(), step.plan.round + step.tally.matched);
        if step.matches(&varied, round) {
            step.tally.matched += 1;
            continue;
        }
        step.is_done = true;
        // What an earlier repeat left behind, such as a socket, can make all later ones fail.
        if step.has_failed && step.tally.matched > 0 {
            step.matches(&varied, round - 1);
            if step.has_failed {
                continue;
            }
        }
        if step.tally.matched == 0 && step.can_match() {
            step.tally.matched = 1;
        }
        if step.tally.matched == 0 {
            continue;
        }
        // A fault is worth a budget of its own.
        let started = Instant::now();
        step.tally.findings = step.isolate(round, if isolated < MOST_ISOLATED { budget } else { Duration::ZERO });
        (deadline, isolated) = (deadline + started.elapsed(), isolated + 1);
    }
}

fn try_further_values(steps: &mut [Step], budget: Duration) {
    let deadline = Instant::now() + budget;
    for step in steps.iter_mut().filter(|step| step.recorded.step.takes_further_values) {
        let (varied, round) = (step.plan.varied.clone(), step.plan.round);
        if step.recorded.step.kind != StepKind::WholeBuild && !step.can_go_on(deadline) {
            continue;
        }
        if step.matches(&varied, round) {
            step.tally.matched += 1;
        } else {
            step.tally.findings.push(Finding { varied, round });
        }
    }
}

impl Step<'_> {
    fn can_go_on(&self, deadline: Instant) -> bool {
        let is_in_time = deadline.saturating_duration_since(Instant::now()).as_secs_f64() > self.recorded.cpu_seconds;
        !self.is_done && self.tally.matched < self.recorded.step.kind.most_repeats() && is_in_time
    }

    fn weighted_time(&self) -> Duration {
        if self.recorded.step.kind == StepKind::Generator { self.spent / GENERATOR_SHARE } else { self.spent }
    }

    /// With nothing varied, a race falls as it likes. Some order of its threads should give the recorded bytes.
    fn can_match(&mut self) -> bool {
        let (first, scheduled) = (self.plan.round, &self.plan.varied & &[Factor::Scheduling].into());
        self.matches(&BTreeSet::new(), first)
            || (self.runner.coverage.ran_in_parallel
                && (first..first + SCHEDULE_ROUNDS).any(|round| self.matches(&scheduled, round)))
    }

    /// The factors that change the step alone, each with its round. With none, all of them in the round that showed it.
    fn isolate(&mut self, round: u32, budget: Duration) -> Vec<Finding> {
        let mut factors = self.plan.varied.clone();
        if factors.remove(&Factor::Scheduling)
            && self.runner.coverage.ran_in_parallel
            && let Some(finding) = self.find_round(Factor::Scheduling, round, SCHEDULE_ROUNDS, budget)
        {
            // Any other factor changes the timing too.
            return vec![finding];
        }
        let (rounds, share) = (self.recorded.step.kind.most_repeats(), budget / factors.len().max(1) as u32);
        let alone: Vec<_> =
            factors.into_iter().filter_map(|factor| self.find_round(factor, round, rounds, share)).collect();
        if alone.is_empty() { vec![Finding { varied: self.plan.varied.clone(), round }] } else { alone }
    }

    fn find_round(&mut self, factor: Factor, first: u32, count: u32, budget: Duration) -> Option<Finding> {
        let (varied, deadline) = (BTreeSet::from([factor]), Instant::now() + budget);
        let mut rounds = (first..first + count).take_while(|_| Instant::now() < deadline);
        let round = rounds.find(|round| !self.matches(&varied, *round))?;
        Some(Finding { varied, round })
    }

    /// Whether it ends well, and with the recorded outputs.
    fn matches(&mut self, varied: &BTreeSet<Factor>, round: u32) -> bool {
        let (started, recording, mut repeat) = (Instant::now(), &self.recorded.recording, Repeat::default());
        self.runner.set_seeds(Plan { varied: varied.clone(), round, ..self.plan.clone() }.seeds());
        let ran: Result<()> = recording.commands.iter().try_for_each(|command| {
            let inputs = repeat.inputs_of(command);
            repeat.take(command, &inputs, &self.runner.run(command, &inputs)?);
            Ok(())
        });
        self.spent += started.elapsed();
        self.has_failed = ran.is_err();
        if let Err(error) = &ran {
            eprintln!("samebits: a repeat of {} failed: {error:#}", self.recorded.step.program);
        }
        ran.is_ok() && repeat.changed_artifacts(recording).is_empty()
    }
}
