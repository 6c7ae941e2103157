//! `samebits replay`

use std::ffi::OsString;
use std::fs::{self, File};
use std::ops::ControlFlow;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Args;
use samebits_model::artifact::Artifact;
use samebits_model::limits;
use samebits_model::report::{Report, Run};
use samebits_model::task::{Outcome, Work};
use samebits_model::text::{readable, unescape};
use samebits_worker::client::{Call, TRANSFER_TIMEOUT};
use samebits_worker::tree::Scratch;
use samebits_worker::{Audience, Depot, Executor, FolderDepot, Monitor, NetworkPolicy};

use crate::control::check_id;
use crate::recipe::Choice;
use crate::remote::Connection;
use crate::status::Status;
use crate::terminal::{print_line, progress};
use crate::work::SandboxOptions;
use crate::{local, stop_flag};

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

/// This machine, set up to build.
struct Workshop {
    executor: Executor,
    depot: FolderDepot,
    stop: Arc<AtomicBool>,
}

pub fn run(options: &Options) -> Result<Status> {
    options
        .out
        .iter()
        .try_for_each(|out| fs::create_dir(out).with_context(|| format!("cannot make {}", out.display())))?;
    let (stop, scratch) = (stop_flag()?, Scratch::inside(&std::env::temp_dir())?);
    let executor = Executor::start(options.sandbox.settings(scratch.path(), NetworkPolicy::Host))?;
    let workshop = Workshop { executor, depot: FolderDepot(scratch.path().into()), stop };
    let (run, mut work) = if Path::new(&options.check).is_file() {
        from_file(options, &workshop)?
    } else {
        from_server(options, &workshop)?
    };
    let Work::Build { script, .. } = &mut work else { bail!("that task is not a run") };
    script.plan = run.plan.clone();

    for factor in run.plan.left_to_chance(workshop.executor.machine()) {
        progress(format_args!("here the plan leaves {factor} to chance, so the bytes may differ from the run's"));
    }
    if run.host != workshop.executor.machine().host {
        progress(format_args!(
            "the run was on {}, whose tools and processors may differ from this machine's",
            run.host
        ));
    }
    if options.shell {
        progress(format_args!("the build is: {}", readable(script.command.as_bytes())));
        (script.command, script.timeout.0) = ("sh -i || true".into(), limits::TIMEOUT);
    }

    let monitor = Monitor::stopped_by(workshop.stop.clone()).with(if options.shell {
        Audience::Typing
    } else {
        Audience::Watching
    });
    let artifacts = match workshop.executor.perform(&work, &workshop.depot, &monitor)?.result.outcome {
        Outcome::Built { artifacts } => artifacts,
        Outcome::Failed(failure) => {
            return print_line(format_args!("Failed: {failure}.")).map(|()| Status::BuildFailed);
        }
        _ => bail!("the run gave no result"),
    };
    options.out.iter().try_for_each(|out| keep(&artifacts, &workshop.depot, out))?;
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

fn from_server(options: &Options, workshop: &Workshop) -> Result<(Run, Work)> {
    let check = check_id(&options.check)
        .map_err(|_| anyhow!("{} is neither a file nor a check's id or link", options.check))?;
    let client = options.connection.client()?;
    let run = choose(client.get(&format!("checks/{check}")).call_for()?, &options.run)?;
    let task = format!("checks/{check}/tasks/{}", run.id);
    let (work, file): (Work, _) = (client.get(&format!("{task}/work")).call_for()?, workshop.depot.0.join("download"));
    client.get(&format!("{task}/snapshot")).timeout(TRANSFER_TIMEOUT).call()?.copy_to(&mut File::create_new(&file)?)?;
    ensure!(work.inputs() == [workshop.depot.keep(&file)?], "the snapshot does not match its hash");
    Ok((run, work))
}

/// A local check keeps no snapshot, so the source is fetched and prepared again.
fn from_file(options: &Options, workshop: &Workshop) -> Result<(Run, Work)> {
    let report: Report = serde_json::from_slice(&fs::read(&options.check)?)
        .with_context(|| format!("{} is not a report", options.check))?;
    let (commit, project) = (report.commit.clone(), report.project.clone());
    let run = choose(report, &options.run)?;
    let mut recipe =
        Choice::at(options.recipe.clone()).load()?.with_uploads(&workshop.depot.0, |file| workshop.depot.keep(file))?;
    ensure!(
        recipe.name == project,
        "the report is of {project}, but the recipe here is {}; name another with --recipe",
        recipe.name
    );
    recipe.toolchains.retain(|toolchain| toolchain.name == run.toolchain);
    ensure!(
        recipe.effective_toolchains()[0].name == run.toolchain,
        "the recipe has no toolchain called {}",
        run.toolchain
    );
    if let Some(source) = recipe.source.as_mut().filter(|source| source.git.is_some()) {
        source.rev = commit;
    }
    match local::drive(recipe, &workshop.executor, &workshop.depot, &workshop.stop, |work| {
        matches!(work, Work::Build { .. })
    })? {
        ControlFlow::Break(work) => Ok((run, work)),
        ControlFlow::Continue(report) => bail!("{}", report.summary),
    }
}

fn choose(report: Report, name: &str) -> Result<Run> {
    let count = report.runs.len();
    let found = (1..)
        .zip(report.runs)
        .find(|(number, run): &(u32, _)| [number.to_string(), run.id.to_string()].contains(&name.into()));
    found.map(|(_, run)| run).with_context(|| format!("the check has no run {name}; it has {count}"))
}

fn keep(artifacts: &[Artifact], depot: &FolderDepot, out: &Path) -> Result<()> {
    let path = |text: &str| PathBuf::from(OsString::from_vec(unescape(text)));
    for artifact in artifacts {
        let file = out.join(path(&artifact.path));
        fs::create_dir_all(file.parent().unwrap_or(out))?;
        match &artifact.link {
            Some(target) => symlink(path(target), file)?,
            // Not `fs::copy`, which would bring along a set-user-id bit that the build had set.
            None => {
                let mode = if artifact.executable { 0o777 } else { 0o666 };
                let mut copy = File::options().write(true).create_new(true).mode(mode).open(file)?;
                std::io::copy(&mut File::open(depot.path(artifact.sha256))?, &mut copy)?;
            }
        }
    }
    Ok(())
}
