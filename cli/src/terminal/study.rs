//! The results of experiments and bisections, for a terminal.

use std::io::{self, Write};

use samebits_model::study::{ArmFinding, BisectionReport, CommitStanding, ExperimentReport};
use samebits_model::text::counted;

use super::{BOLD, DIM, GREEN, RED, YELLOW};

/// A search of flags may try hundreds of sets.
const ARMS_SHOWN: usize = 16;

pub fn write_experiment(out: &mut impl Write, experiment: &ExperimentReport, verbose: bool) -> io::Result<()> {
    let is_shown = |(index, arm): &(usize, &samebits_model::study::ArmReport)| {
        verbose || *index < ARMS_SHOWN || arm.finding == ArmFinding::Cured
    };
    let arms: Vec<_> = experiment.arms.iter().enumerate().filter(is_shown).map(|(_, arm)| arm).collect();
    let Some(width) = arms.iter().map(|arm| arm.name.chars().count()).max() else { return Ok(()) };
    writeln!(out, "\n  {BOLD}{:width$}  {:>9}  {:>12}  {:>8}{BOLD:#}", "Arm", "Deviating", "95% interval", "Fisher p")?;
    for arm in &arms {
        let share = format!("{} of {}", arm.deviating, arm.runs.len());
        let interval = format!("{:.0}% to {:.0}%", (arm.low * 100.0).floor(), (arm.high * 100.0).ceil());
        let p_value =
            arm.p_value.map(|p| if p < 0.0001 { "<0.0001".into() } else { format!("{p:.4}") }).unwrap_or_default();
        let colour = match arm.finding {
            ArmFinding::Cured => GREEN,
            ArmFinding::Worse | ArmFinding::Failed => RED,
            _ => DIM,
        };
        writeln!(
            out,
            "  {:width$}  {share:>9}  {interval:>12}  {p_value:>8}  {colour}{}{colour:#}",
            arm.name, arm.finding
        )?;
    }
    let hidden = experiment.arms.len() - arms.len();
    if hidden == 0 { Ok(()) } else { writeln!(out, "  {DIM}and {hidden} more; --verbose shows all{DIM:#}") }
}

pub fn write_bisection(out: &mut impl Write, bisection: &BisectionReport) -> io::Result<()> {
    let built = bisection.commits.iter().filter(|commit| commit.standing != CommitStanding::NotTested);
    for (index, entry) in built.enumerate() {
        let colour = match entry.standing {
            CommitStanding::Good => GREEN,
            CommitStanding::Bad => RED,
            _ => YELLOW,
        };
        let mark = if bisection.first_bad.contains(&entry.commit.id) { '→' } else { ' ' };
        let (gap, id) = (if index == 0 { "\n" } else { "" }, entry.commit.id.get(..12).unwrap_or_default());
        let (position, standing, runs) = (entry.position, entry.standing, counted(entry.runs.len(), "run"));
        writeln!(
            out,
            "{gap}{mark} {position:>5}  {id}  {colour}{standing:7}{colour:#} {runs:>8}  {DIM}{}{DIM:#}",
            entry.commit.subject
        )?;
    }
    Ok(())
}
