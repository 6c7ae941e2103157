//! A check's report, for a terminal.

use std::io::{self, Write};

use samebits_model::difference::impact_summary;
use samebits_model::report::{Effect, Report, Verdict};
use samebits_model::section::breadcrumb;

use super::{BOLD, DIM, GREEN, RED, YELLOW, against, differences, lines, package, steps, study};

const SECTIONS_SHOWN: usize = 6;

pub fn write(out: &mut impl Write, report: &Report, verbose: bool) -> io::Result<()> {
    let colour = match report.verdict {
        _ if report.match_result().is_some() => {
            if report.passes() {
                GREEN
            } else {
                RED
            }
        }
        Some(Verdict::Reproducible) => GREEN,
        Some(Verdict::Nondeterministic) => RED,
        _ => YELLOW,
    };
    writeln!(out, "{BOLD}{}{BOLD:#}  {colour}{}{colour:#}", report.project, report.summary)?;
    if let Some(failure) = report.failure.as_ref().filter(|failure| !failure.log_tail.is_empty()) {
        writeln!(out, "\n{BOLD}The end of the log{BOLD:#}")?;
        failure.log_tail.lines().try_for_each(|line| writeln!(out, "  {line}"))?;
    }
    report.against.iter().try_for_each(|against| against::write(out, against, verbose))?;
    // A package's report is about the published file.
    if report.package.is_none() || verbose {
        own_runs(out, report, verbose)?;
    }
    for warning in &report.warnings {
        writeln!(out, "\n{YELLOW}Note:{YELLOW:#} {warning}")?;
    }
    report.package.iter().try_for_each(|package| package::write_recipe(out, package))?;
    report.url.iter().try_for_each(|url| writeln!(out, "\n{url}"))
}

fn own_runs(out: &mut impl Write, report: &Report, verbose: bool) -> io::Result<()> {
    if !report.differences.is_empty() && report.against.as_ref().is_some_and(|against| !against.matches) {
        writeln!(out, "\n{BOLD}Our own runs against each other{BOLD:#}")?;
    }
    lines::write(out, &report.lines, verbose)?;
    if !report.differences.is_empty() {
        writeln!(out, "{}", impact_summary(&report.differences))?;
    }
    differences::write(out, &report.differences, &report.waived, verbose)?;
    steps::write(out, report, verbose)?;
    report.experiment.iter().try_for_each(|experiment| study::write_experiment(out, experiment, verbose))?;
    report.bisection.iter().try_for_each(|bisection| study::write_bisection(out, bisection))?;
    sections(out, report, verbose)?;
    if report.verdict != Some(Verdict::Failed) && !report.factors.is_empty() {
        factors(out, report, verbose)?;
    }
    if verbose { runs(out, report) } else { Ok(()) }
}

fn sections(out: &mut impl Write, report: &Report, verbose: bool) -> io::Result<()> {
    let matrix = &report.sections;
    let shown = if verbose { matrix.rows.len() } else { matrix.unstable.min(SECTIONS_SHOWN) };
    if shown > 0 {
        writeln!(out, "\n{BOLD}Sections{BOLD:#}  {} of {} differ", matrix.unstable, matrix.total)?;
    }
    for row in matrix.rows.iter().take(shown) {
        writeln!(out, "  {}  {DIM}{}{DIM:#}", breadcrumb(&row.location), row.stability)?;
    }
    if shown < matrix.unstable {
        writeln!(out, "  {DIM}and {} more{DIM:#}", matrix.unstable - shown)?;
    }
    Ok(())
}

fn factors(out: &mut impl Write, report: &Report, verbose: bool) -> io::Result<()> {
    writeln!(out, "\n{BOLD}Factors{BOLD:#}")?;
    for effect in [Effect::Matters, Effect::NoEffect, Effect::Pinned, Effect::Skipped, Effect::NotTested] {
        // Factors with nothing else to tell them apart share a line.
        let mut lines: Vec<(Vec<String>, String)> = Vec::new();
        for factor in report.factors_with(effect) {
            let finding = &report.factors[&factor];
            let tried = (!finding.tried.is_empty() && (verbose || effect == Effect::Matters))
                .then(|| finding.tried.join(" → "));
            let detail = tried.into_iter().chain(finding.reason.clone()).collect::<Vec<_>>().join("; ");
            match lines.iter_mut().find(|(_, other)| *other == detail) {
                Some((names, _)) => names.push(factor.to_string()),
                None => lines.push((vec![factor.to_string()], detail)),
            }
        }
        for (names, detail) in lines {
            let detail = if detail.is_empty() { detail } else { format!("  {DIM}({detail}){DIM:#}") };
            writeln!(out, "  {effect:10}  {}{detail}", names.join(", "))?;
        }
    }
    Ok(())
}

fn runs(out: &mut impl Write, report: &Report) -> io::Result<()> {
    writeln!(out, "\n{BOLD}Runs{BOLD:#}")?;
    for run in &report.runs {
        let result = run.result.map_or(run.outcome.to_string(), |result| result.short());
        let varied: Vec<_> = run.varied.iter().map(ToString::to_string).collect();
        let (purpose, place) = (run.purpose, format!("{} on {}", run.toolchain, run.host));
        writeln!(out, "  {result:9} {purpose:8} {:6.1} s  {place}  {DIM}{}{DIM:#}", run.seconds, varied.join(" "))?;
    }
    if !report.step_runs.is_empty() {
        writeln!(out, "\n{BOLD}Step runs{BOLD:#}")?;
    }
    for run in &report.step_runs {
        let varied: Vec<_> = run.varied.iter().map(ToString::to_string).collect();
        let (result, programs) = (run.result_in_words(), run.programs.join(", "));
        writeln!(
            out,
            "  {result:18} {:6.1} s  {programs} on {}  {DIM}{}{DIM:#}",
            run.seconds,
            run.host,
            varied.join(" ")
        )?;
    }
    Ok(())
}
