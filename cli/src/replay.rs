//! `samebits replay`

use std::fs::{self, File};
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use samebits_executor::FolderBlobStore;
use samebits_model::artifact::Artifact;
use samebits_model::limits;
use samebits_model::report::{Report, Run};
use samebits_model::task::{Outcome, Work};
use samebits_model::text::{readable, unescape_path};
use samebits_sandbox::{LogSink, TaskIo};
use samebits_worker::client::Call;

use crate::local::LocalRunner;
use crate::recipe::RecipeArgs;
use crate::remote::Connection;
use crate::replay_input;
use crate::report_source::CheckRef;
use crate::sandbox::SandboxOptions;
use crate::status::Status;
use crate::terminal::{print_line, progress};

#[derive(Args)]
pub struct Options {
    /// A check's id or link, or a file with the report of `samebits check --json`
    check: String,
    /// The run's id, or its number in the report, from 1
    run: String,
    /// For a report in a file: the recipe, or its folder
    #[arg(long, value_name = "PATH", default_value = ".")]
    recipe: PathBuf,
    /// Open a shell in the run instead of building
    #[arg(long)]
    shell: bool,
    /// Keep the artifacts in this new folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    connection: Connection,
}

pub fn run(options: &Options) -> Result<Status> {
    options
        .out
        .iter()
        .try_for_each(|out| fs::create_dir(out).with_context(|| format!("cannot make {}", out.display())))?;
    let runner = LocalRunner::open(&options.sandbox)?;
    let (run, mut work) = find(options, &runner)?;
    let Work::Build { script, .. } = &mut work else { bail!("that task is not a run") };

    for factor in run.plan.left_to_chance(runner.executor.machine()) {
        progress(format_args!("here the plan leaves {factor} to chance, so the bytes may differ from the run's"));
    }
    if run.host != runner.executor.machine().host {
        let what = if script.image.is_some() { "processors" } else { "tools and processors" };
        progress(format_args!("the run was on {}, whose {what} may differ from this machine's", run.host));
    }
    if options.shell {
        progress(format_args!("the build is: {}", readable(script.command.as_bytes())));
        (script.command, script.timeout.0) = ("$(command -v bash || echo sh) -i || true".into(), limits::TIMEOUT);
        script.env.extend(std::env::var("TERM").map(|kind| ("TERM".into(), kind)));
    }

    let task_io =
        TaskIo::stopped_by(runner.stop.clone()).with(if options.shell { LogSink::Typing } else { LogSink::Watching });
    let artifacts = match runner.executor.perform(&work, &runner.store, &task_io)?.result.outcome {
        Outcome::Built { artifacts } => artifacts,
        Outcome::Failed(failure) => {
            return print_line(format_args!("Failed: {failure}.")).map(|()| Status::BuildFailed);
        }
        _ => bail!("the run gave no result"),
    };
    options.out.iter().try_for_each(|out| keep(&artifacts, &runner.store, out))?;
    if options.shell && artifacts.is_empty() {
        return Ok(Status::Same);
    }
    let is_same = artifacts == run.artifacts;
    print_line(format_args!(
        "The replay gave {} run {} on {}.",
        if is_same { "the same bytes as" } else { "other bytes than" },
        run.id,
        run.host
    ))?;
    Ok(if is_same { Status::Same } else { Status::Different })
}

fn find(options: &Options, runner: &LocalRunner) -> Result<(Run, Work)> {
    match CheckRef::named(&options.check)? {
        CheckRef::Saved(report) => {
            let run = choose(&report, &options.run)?;
            Ok((run.clone(), replay_input::from_recipe(runner, &RecipeArgs::at(options.recipe.clone()), &report, run)?))
        }
        CheckRef::OnServer(check) => {
            let client = options.connection.client()?;
            let report = client.get(&format!("checks/{check}?all_artifacts=true")).call_for()?;
            let run = choose(&report, &options.run)?;
            Ok((run.clone(), replay_input::from_server(runner, &client, &report, run)?))
        }
    }
}

fn choose<'r>(report: &'r Report, name: &str) -> Result<&'r Run> {
    let count = report.runs.len();
    let found = (1..)
        .zip(&report.runs)
        .find(|(number, run): &(u32, _)| [number.to_string(), run.id.to_string()].contains(&name.into()));
    found.map(|(_, run)| run).with_context(|| format!("the check has no run {name}; it has {count}"))
}

fn keep(artifacts: &[Artifact], store: &FolderBlobStore, out: &Path) -> Result<()> {
    for artifact in artifacts {
        let file = out.join(unescape_path(&artifact.path));
        fs::create_dir_all(file.parent().unwrap_or(out))?;
        match &artifact.link {
            Some(target) => symlink(unescape_path(target), file)?,
            // Not `fs::copy`, which would bring along a set-user-id bit that the build had set.
            None => {
                let mode = if artifact.executable { 0o777 } else { 0o666 };
                let mut copy = File::options().write(true).create_new(true).mode(mode).open(file)?;
                std::io::copy(&mut File::open(store.path(artifact.sha256))?, &mut copy)?;
            }
        }
    }
    Ok(())
}
