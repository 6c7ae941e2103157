//! Drives the planner in this process, one task at a time and with no database.

use std::ops::ControlFlow;
use std::path::Path;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Result, bail};
use chrono::Utc;
use samebits_executor::{Executor, FolderBlobStore};
use samebits_model::ids::{CheckId, TaskId};
use samebits_model::image_build;
use samebits_model::recipe::{Recipe, Timeout};
use samebits_model::report::{Report, State, Verdict};
use samebits_model::study::Study;
use samebits_model::task::{TaskResult, Work};
use samebits_planner::{CheckState, CompletedTask, Job, Next, REPORTED_ROWS, advance, matrix};
use samebits_sandbox::tree::Scratch;
use samebits_sandbox::{NetworkPolicy, Settings, TaskIo};

use crate::sandbox::SandboxOptions;
use crate::stop_flag;
use crate::terminal::progress;

const WORTH_TELLING: Duration = Duration::from_secs(10);

/// This machine, set up to build.
pub struct LocalRunner {
    pub executor: Executor,
    pub store: FolderBlobStore,
    pub stop: Arc<AtomicBool>,
    /// Whether it prints a line for each task.
    pub tells_tasks: bool,
    scratch: Scratch,
}

impl LocalRunner {
    pub fn open(sandbox: &SandboxOptions) -> Result<Self> {
        let (stop, scratch) = (stop_flag()?, Scratch::inside(&std::env::temp_dir())?);
        let settings = Settings { reports_versions: false, ..sandbox.settings(scratch.path(), NetworkPolicy::Host) };
        let executor = Executor::start(settings)?;
        Ok(Self { executor, store: FolderBlobStore::new(scratch.path().into()), stop, tells_tasks: true, scratch })
    }

    /// The blobs from now on go when the result is dropped.
    pub fn use_new_store(&mut self) -> Result<Scratch> {
        let folder = Scratch::inside(self.scratch())?;
        self.store = FolderBlobStore::new(folder.path().into());
        Ok(folder)
    }

    pub fn scratch(&self) -> &Path {
        self.scratch.path()
    }

    pub fn perform(&self, work: &Work) -> Result<TaskResult> {
        let completion = self.executor.perform(work, &self.store, &TaskIo::stopped_by(self.stop.clone()))?;
        self.store
            .outlines
            .borrow_mut()
            .extend(completion.outlines.into_iter().map(|outline| (outline.artifact, outline.sections)));
        Ok(completion.result)
    }

    pub fn run_check(&self, recipe: Recipe, study: Option<Study>) -> Result<Report> {
        match self.drive(recipe, study, |_| false)? {
            ControlFlow::Continue(report) => Ok(report),
            ControlFlow::Break(work) => bail!("the check stopped before it could {work}"),
        }
    }

    /// Breaks off at the first task that `is_wanted`, and returns it undone.
    pub fn drive(
        &self,
        recipe: Recipe,
        study: Option<Study>,
        is_wanted: impl Fn(&Work) -> bool,
    ) -> Result<ControlFlow<Work, Report>> {
        let machine = &match recipe.expect {
            Some(_) => self.executor.machine_with_versions()?,
            None => self.executor.machine().clone(),
        };
        let mut required = recipe.toolchains.iter().flat_map(|toolchain| &toolchain.requires);
        if let Some(label) = required.find(|label| !machine.labels.contains(*label)) {
            bail!(
                "the recipe requires a worker with the label `{label}`; if this machine will do, pass `--label {label}`"
            );
        }

        let mut state = CheckState {
            check: CheckId::generate(),
            created_at: Utc::now(),
            job: Job::of(recipe, study),
            done: Vec::new(),
            fleet: vec![machine.clone()],
            slots: 1,
            known_factors: Vec::new(),
        };
        let mut has_told_verdict = false;
        loop {
            let Next { tasks, report } = advance(&state);
            let wanted_runs = tasks.iter().filter(|task| matches!(task.work, Work::Build { .. })).count();
            let Some(task) = tasks.into_iter().next() else {
                return Ok(ControlFlow::Continue(self.with_sections(report)));
            };
            if report.verdict == Some(Verdict::Nondeterministic) && report.package.is_none() && !has_told_verdict {
                progress("two runs differ, so the build is nondeterministic; Ctrl-C prints what is known so far");
                has_told_verdict = true;
            }
            if is_wanted(&task.work) {
                return Ok(ControlFlow::Break(task.work));
            }
            if let Some(obstacle) = machine
                .dockerfile_obstacle
                .as_ref()
                .filter(|_| task.needs.labels.iter().any(|label| label == image_build::LABEL))
            {
                bail!("this machine cannot build a Dockerfile: {obstacle}");
            }
            if let Some(missing) = task.needs.unmet_by(slice::from_ref(machine)) {
                bail!("this machine cannot {}; that takes {missing}", task.work);
            }
            if self.tells_tasks {
                progress(format_args!("{}{}", task.work, time_left(&report, wanted_runs).unwrap_or_default()));
            }
            let result = match self.perform(&task.work) {
                Err(_) if self.stop.load(Ordering::Relaxed) => {
                    return Ok(ControlFlow::Continue(
                        self.with_sections(report).abandoned(State::Cancelled, "Interrupted."),
                    ));
                }
                Err(trouble) if report.verdict.is_some() => {
                    let why = format!("Our own trouble, not the build's: {trouble:#}.");
                    return Ok(ControlFlow::Continue(self.with_sections(report).abandoned(State::Errored, &why)));
                }
                result => result?,
            };
            state.done.push(CompletedTask {
                id: TaskId::generate(),
                key: task.key,
                work: task.work,
                machine: machine.clone().within(result.system.clone()),
                result,
            });
        }
    }

    fn with_sections(&self, report: Report) -> Report {
        Report { sections: matrix(&report.runs, &self.store.outlines.borrow(), REPORTED_ROWS), ..report }
    }
}

/// Only a least time, since what these runs show decides whether more follow.
fn time_left(report: &Report, wanted_runs: usize) -> Option<String> {
    let mean = report.runs.iter().map(|run| run.seconds).sum::<f64>() / report.runs.len().max(1) as f64;
    let left = Duration::from_secs((mean * wanted_runs as f64) as u64);
    (left >= WORTH_TELLING).then(|| format!(" (about {} left, or more if further runs are needed)", Timeout(left)))
}
