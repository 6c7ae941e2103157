//! Finds the smallest set of flags whose removal or addition cures a build.
//!
//! A flag can bring a fault as well as cure one, so no order among sets can be relied on. Each flag is tried alone.
//! Then all are switched at once and, if that cures, put back one by one. Unless that leaves two, each pair is tried.
//! One deviation rules a set out, so a wrong one costs few runs.

use samebits_model::limits;
use samebits_model::study::{Arm, ArmFinding, ArmReport, Experiment, ExperimentReport};
use samebits_model::text::list;

use super::experiment::{SIGNIFICANCE, Setting, fisher};
use crate::build_spec::BuildStop;
use crate::rates::runs_to_catch;

/// The chance that any set at all passes by luck.
const LUCK: f64 = 0.01;

struct Search<'a, 'l, 'e> {
    setting: &'a Setting<'l, 'e>,
    experiment: &'a Experiment,
    control: &'a ArmReport,
    result: &'a mut ExperimentReport,
    /// Without a deviation in this many, a set is a cure.
    runs: u32,
}

enum SearchStop {
    Pending,
    OutOfRuns,
}

/// Returns why the search was not made in full, if it was not.
pub fn search(
    setting: &Setting,
    experiment: &Experiment,
    control: &ArmReport,
    result: &mut ExperimentReport,
) -> Result<Option<String>, BuildStop> {
    let count = experiment.flags.len();
    if count == 0 {
        return Ok(None);
    }
    let rate = f64::from(control.deviating) / control.runs.len() as f64;
    let runs = runs_to_catch(rate, 1.0 - LUCK / (count * count + 1) as f64).max(experiment.runs);
    if runs > limits::RUNS || fisher(0, runs as usize, control) >= SIGNIFICANCE {
        return Ok(Some("the control deviates too seldom to tell a cure from luck; give it more runs".into()));
    }
    match (Search { setting, experiment, control, result, runs }).smallest() {
        Ok(()) => Ok(None),
        Err(SearchStop::Pending) => Err(BuildStop::Pending),
        Err(SearchStop::OutOfRuns) => Ok(Some(format!("the search ended at its limit of {} runs", limits::STUDY_RUNS))),
    }
}

impl Search<'_, '_, '_> {
    fn smallest(&mut self) -> Result<(), SearchStop> {
        let count = self.experiment.flags.len();
        if self.any_cures((0..count).map(|flag| vec![flag]))? || count == 1 {
            return Ok(());
        }
        let mut needed: Vec<_> = (0..count).collect();
        if self.any_cures([needed.clone()])? {
            for flag in 0..count {
                let fewer: Vec<_> = needed.iter().copied().filter(|other| *other != flag).collect();
                if fewer.len() > 1 && self.any_cures([fewer.clone()])? {
                    needed = fewer;
                }
            }
        }
        if needed.len() > 2 {
            self.any_cures((0..count).flat_map(|a| (a + 1..count).map(move |b| vec![a, b])))?;
        }
        Ok(())
    }

    /// The sets go side by side, with twice the runs each time, for as long as they have not deviated.
    fn any_cures(&mut self, sets: impl IntoIterator<Item = Vec<usize>>) -> Result<bool, SearchStop> {
        let tasks = self.setting.tasks;
        let arms: Vec<_> = sets.into_iter().map(|set| self.arm(&set)).collect();
        let (mut standing, mut runs): (Vec<_>, _) = (arms.iter().collect(), 2);
        loop {
            let spent: usize = self.result.arms.iter().map(|arm| arm.runs.len().max(1)).sum();
            if spent + standing.len() * (runs as usize).div_ceil(2) > limits::STUDY_RUNS as usize {
                return Err(SearchStop::OutOfRuns);
            }
            let mut findings = Vec::new();
            for (arm, _) in &standing {
                let mut tried =
                    self.setting.try_arm(&arm.name, &self.setting.spec(arm), runs, self.control, SIGNIFICANCE);
                if tried.failure.is_none() && tried.deviating == 0 && runs < self.runs {
                    tried.finding = ArmFinding::Running;
                }
                findings.push(tried.finding);
                self.result.arms.retain(|earlier| earlier.name != arm.name);
                self.result.arms.push(tried);
            }
            if !tasks.is_idle() {
                return Err(SearchStop::Pending);
            }
            if let Some(cure) = findings.iter().position(|finding| *finding == ArmFinding::Cured) {
                self.result.curing_flags.clone_from(&standing[cure].1);
                return Ok(true);
            }
            let still = standing.into_iter().zip(findings).filter(|(_, finding)| *finding == ArmFinding::Running);
            standing = still.map(|(arm, _)| arm).collect();
            if standing.is_empty() || runs == self.runs {
                return Ok(false);
            }
            runs = (2 * runs).min(self.runs);
        }
    }

    /// With each change in words.
    fn arm(&self, set: &[usize]) -> (Arm, Vec<String>) {
        let control = &self.setting.control;
        let (mut build, mut env, mut changes) = (control.command.clone(), control.toolchain.env.clone(), Vec::new());
        for flag in set.iter().map(|flag| &self.experiment.flags[*flag]) {
            let mut had_it = false;
            for text in env.values_mut().chain([&mut build]) {
                had_it |= remove(text, flag);
            }
            if !had_it {
                let flags = env.entry(self.experiment.variable.clone()).or_default();
                *flags = format!("{flags} {flag}").trim().into();
            }
            changes.push(format!("{} {flag}", if had_it { "without" } else { "with" }));
        }
        (Arm { name: list(&changes), build: Some(build), env, ..Arm::default() }, changes)
    }
}

/// Wherever it is a whole word. Returns whether it was there.
fn remove(text: &mut String, flag: &str) -> bool {
    let is_edge =
        |character: Option<char>, more: &str| character.is_none_or(|edge| edge.is_whitespace() || more.contains(edge));
    let is_whole = |start: &usize| {
        is_edge(text[..*start].chars().next_back(), "\"'=")
            && is_edge(text[start + flag.len()..].chars().next(), "\"';)")
    };
    let starts: Vec<_> = text.rmatch_indices(flag).map(|(start, _)| start).filter(is_whole).collect();
    starts.iter().for_each(|start| text.replace_range(*start..start + flag.len(), ""));
    !starts.is_empty()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_removed_only_where_it_is_a_whole_word() {
        let mut text = r#"cc -g -g3 x-g CFLAGS="-O2 -g""#.to_owned();
        assert!(remove(&mut text, "-g") && !remove(&mut text, "-O"));
        assert_eq!(text, r#"cc  -g3 x-g CFLAGS="-O2 ""#);
    }
}
