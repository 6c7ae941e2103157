//! Origins and fixes, for a terminal.

use std::io::{self, Write};

use samebits_model::fix::{Fix, FixKind};
use samebits_model::pass::Pass;
use samebits_model::report::Report;
use samebits_model::step::{Invocation, Step};
use samebits_model::text::{clip, readable};

use super::{BOLD, DIM, GREEN, RED, YELLOW};

const STEPS_SHOWN: usize = 3;
const WIDTH: usize = 110;

pub fn write(out: &mut impl Write, report: &Report, verbose: bool) -> io::Result<()> {
    let shown = if verbose { report.steps.len() } else { STEPS_SHOWN };
    for step in report.steps.iter().take(shown) {
        write_step(out, step, verbose)?;
        if report.verified_fix().is_none() && report.lines.is_empty() {
            writeln!(out, "  {}", step.advice)?;
        }
    }
    if report.steps.len() > shown {
        writeln!(out, "\n{DIM}{} more steps; --verbose shows all.{DIM:#}", report.steps.len() - shown)?;
    }
    report.fixes.iter().try_for_each(|fix| write_fix(out, fix))
}

fn write_step(out: &mut impl Write, step: &Step, verbose: bool) -> io::Result<()> {
    let similar = if step.similar > 0 { format!(", and {} more like it", step.similar) } else { String::new() };
    writeln!(out, "\n{BOLD}Step{BOLD:#}  {} wrote {}{similar}", step.invocation.program, step.wrote)?;
    let line = step.invocation.command_line();
    writeln!(out, "  {DIM}$ {}{DIM:#}", if verbose { line } else { clip(&line, WIDTH) })?;
    write_circumstances(out, &step.invocation, "  ")?;
    for feeder in &step.fed_by {
        let printed = feeder.printed.iter().map(|line| format!("`{}`", clip(line, WIDTH / 3))).collect::<Vec<_>>();
        let printed =
            if printed.is_empty() { String::new() } else { format!(", which printed {}", printed.join(" and then ")) };
        writeln!(out, "  fed by {}{printed}", clip(&feeder.command_line(), WIDTH / 2))?;
        write_circumstances(out, feeder, "    ")?;
    }
    if !step.chain.is_empty() {
        let links: Vec<_> = step.chain.iter().map(|carrier| carrier.program.as_str()).collect();
        let end = step.chain.last().and_then(|carrier| carrier.wrote.as_deref()).unwrap_or_default();
        writeln!(out, "  then {} → {end}", links.join(" → "))?;
    }
    step.pass.iter().try_for_each(|pass| write_pass(out, pass))
}

fn write_pass(out: &mut impl Write, pass: &Pass) -> io::Result<()> {
    writeln!(out, "\n{BOLD}Pass{BOLD:#}  {}", pass.place())?;
    pass.a.iter().try_for_each(|line| writeln!(out, "  {RED}- {}{RED:#}", clip(line, WIDTH)))?;
    pass.b.iter().try_for_each(|line| writeln!(out, "  {GREEN}+ {}{GREEN:#}", clip(line, WIDTH)))?;
    pass.note.iter().try_for_each(|note| writeln!(out, "  {note}"))
}

fn write_circumstances(out: &mut impl Write, invocation: &Invocation, indent: &str) -> io::Result<()> {
    if let Some(caller) = &invocation.ran_by {
        let text = caller.line.as_ref().map(|line| format!("  {DIM}{}{DIM:#}", clip(&line.text, WIDTH - 30)));
        writeln!(out, "{indent}run by {}{}", caller.place(), text.unwrap_or_default())?;
    }
    let asked: Vec<_> = invocation.asked.iter().map(ToString::to_string).collect();
    if asked.is_empty() { Ok(()) } else { writeln!(out, "{indent}asked for {}", asked.join("; ")) }
}

pub fn write_fix(out: &mut impl Write, fix: &Fix) -> io::Result<()> {
    let (colour, standing) = if fix.verified { (GREEN, "verified") } else { (YELLOW, "not verified") };
    writeln!(out, "\n{BOLD}Fix{BOLD:#}  {colour}{standing}{colour:#}  {}", readable(fix.summary.as_bytes()))?;
    writeln!(out, "  {}", fix.evidence)?;
    if fix.changes_behaviour {
        writeln!(out, "  {YELLOW}It may change how the program behaves.{YELLOW:#}")?;
    }
    if fix.kind == FixKind::Recipe {
        writeln!(out, "  What it changes in the recipe helps only those who build with the recipe.")?;
    }
    for line in readable(fix.patch.as_deref().unwrap_or_default().as_bytes()).lines() {
        let colour = match line.as_bytes() {
            [b'+', b'+', b'+', ..] | [b'-', b'-', b'-', ..] | [b'@', ..] => DIM,
            [b'+', ..] => GREEN,
            [b'-', ..] => RED,
            _ => Default::default(),
        };
        writeln!(out, "    {colour}{line}{colour:#}")?;
    }
    if let Some(change) = &fix.recipe {
        writeln!(out, "  In the recipe, which is not part of the source:")?;
        readable(change.to_toml().as_bytes())
            .lines()
            .try_for_each(|line| writeln!(out, "    {GREEN}{line}{GREEN:#}"))?;
    }
    Ok(())
}
