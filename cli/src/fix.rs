//! `samebits fix`, the one command that changes the user's files.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use samebits_model::fix::Fix;
use samebits_model::report::Verdict;

use crate::report_source::ReportSourceArgs;
use crate::source;
use crate::source::git::git;
use crate::status::Status;
use crate::terminal::{self, print_line};

#[derive(Args)]
#[command(after_help = "Exit status: 0 the build reproduces, with the fix or without, 1 it still differs, \
                        2 our trouble or wrong usage, 3 the build failed, 4 inconclusive.")]
pub struct Options {
    /// Apply a fix that is partial or not proved, too
    #[arg(long)]
    partial: bool,
    /// Apply a fix that may change how the program behaves, too
    #[arg(long)]
    change_behaviour: bool,
    /// Print the patch instead of applying it
    #[arg(long)]
    print: bool,
    /// The checkout to patch, if the source is not the recipe's folder
    #[arg(long, value_name = "DIR")]
    source: Option<PathBuf>,
    #[command(flatten)]
    report_source: ReportSourceArgs,
}

pub fn run(options: &Options) -> Result<Status> {
    let (loaded, report) = (options.report_source.recipe.load()?, options.report_source.report()?);
    let Some(fix) = report.fixes.iter().find(|fix| fix.verified || options.partial) else {
        terminal::print_report(&mut anstream::stderr(), &report)?;
        let why = match report.verdict {
            Some(Verdict::Nondeterministic) if loaded.recipe.verdict_only && report.fixes.is_empty() => {
                "only the verdict was asked for"
            }
            Some(Verdict::Nondeterministic) if report.fixes.is_empty() => "no fix was found",
            Some(Verdict::Nondeterministic) => "the fix is not verified (--partial applies it anyway)",
            Some(Verdict::Reproducible | Verdict::Inconclusive) => "no difference was found",
            Some(Verdict::Failed) => "the build failed",
            None => "the check has no verdict",
        };
        writeln!(std::io::stderr(), "\nNothing was changed, because {why}.")?;
        return Ok(Status::of(&report));
    };
    let status = if fix.verified { Status::Same } else { Status::Different };
    if options.print {
        terminal::write_fix(&mut anstream::stderr(), &Fix { patch: None, ..fix.clone() })?;
        write!(std::io::stdout(), "{}", fix.patch.as_deref().unwrap_or_default())?;
        return Ok(status);
    }
    terminal::write_fix(&mut anstream::stdout(), fix)?;
    if fix.changes_behaviour && !options.change_behaviour {
        writeln!(
            std::io::stderr(),
            "\nNothing was changed, because that is your decision (--change-behaviour applies it)."
        )?;
        return Ok(Status::Different);
    }

    // All that can be refused is refused before anything is written.
    let edit = |change| -> Result<_> {
        let file = loaded.file.as_ref().context(
            "the fix changes the recipe, and there is none; `samebits init` writes one from the same arguments",
        )?;
        let edited = samebits_fix_rules::edit_recipe(&fs::read_to_string(file)?, change);
        Ok((
            file,
            edited.with_context(|| {
                format!("{} is not TOML, so change it by hand; nothing was changed", file.display())
            })?,
        ))
    };
    let old_build = fix.recipe.as_ref().and_then(|change| change.old_build.as_ref());
    ensure!(
        old_build.is_none_or(|old| *old == loaded.recipe.build),
        "the recipe's `build` is no longer the one that was checked, so nothing was changed"
    );
    let recipe = fix.recipe.as_ref().map(edit).transpose()?;
    if let Some(patch) = &fix.patch {
        let own = if loaded.recipe.source.is_none() { Some(loaded.folder.clone()) } else { loaded.local_repository() };
        let source = options.source.clone().or(own);
        let source = source.context("the source is not the recipe's folder; name a checkout of it with --source")?;
        apply(patch, &source::root_of(&source)?)?;
    }
    recipe.map_or(Ok(()), |(file, text)| fs::write(file, text))?;
    let commit = report.commit.map(|commit| format!(" It was tried at commit {commit}, and on no other."));
    let is_checkout = source::root_of(&loaded.folder)?.join(".git").exists();
    let next = if is_checkout { " It was proved as a commit, so commit it before the next check." } else { "" };
    print_line(format_args!("\nThe fix is applied.{}{next}", commit.unwrap_or_default())).map(|()| status)
}

/// git applies all of a patch or none of it.
fn apply(patch: &str, folder: &Path) -> Result<()> {
    // Inside another repository, git would read the patch's paths from the top of that one.
    let ceiling = folder.canonicalize()?.with_file_name("");
    let git_apply = |options: &[&str]| {
        let arguments = [&["apply", "--whitespace=nowarn"], options].concat();
        git(folder, &arguments).env("GIT_CEILING_DIRECTORIES", &ceiling).bytes_for(patch.as_bytes())
    };
    ensure!(git_apply(&["--reverse", "--check"]).is_err(), "the patch is applied already, so nothing was changed");
    git_apply(&[])
        .map(drop)
        .with_context(|| format!("the patch does not apply in {}, so nothing was changed", folder.display()))
}
