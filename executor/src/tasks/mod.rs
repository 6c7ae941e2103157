//! The kinds of task.

mod analyse;
mod artifacts;
mod build;
mod existing;
mod fetch;
mod generated;
mod image_build;
mod patch;
mod prepare;
mod receive;
mod rerun;
mod retry;
mod script;
mod trace;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::BufReader;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use chrono::Utc;
use nix::fcntl::OFlag;
use samebits_model::coverage::Coverage;
use samebits_model::digest::Digest;
use samebits_model::machine::Machine;
use samebits_model::plan::{Plan, Supervision};
use samebits_model::protocol::Outline;
use samebits_model::task::{Outcome, Work};
use samebits_model::task_error::{Result, TaskError};
use samebits_sandbox::{Job, JobDirs, Root, Sandbox, TaskIo};
use serde::de::DeserializeOwned;

use self::retry::{Download, retrying};
use crate::blob_store::BlobStore;
use crate::snapshot;
use crate::subprocess::{ANSWER_FILE, ARCHIVE_FILE, REQUEST_FILE, Request};
use crate::toolchains::Toolchains;

pub struct Context<'a> {
    pub sandbox: &'a Sandbox,
    pub toolchains: &'a Toolchains,
    /// As seen from inside `image`, if there is one.
    pub machine: &'a Machine,
    /// What the recipe's own command runs in. Our subprocesses run on the machine's system.
    pub image: Option<Arc<Root>>,
    pub scratch: &'a Path,
    pub store: &'a dyn BlobStore,
    pub task_io: &'a TaskIo,
}

pub struct TaskOutput {
    pub outcome: Outcome,
    pub outlines: Vec<Outline>,
    pub trace: Option<Digest>,
    pub inputs: Option<Digest>,
    pub missed_git: bool,
    pub coverage: Coverage,
    pub generated: Option<Vec<String>>,
}

pub fn perform(context: &Context, work: &Work) -> Result<TaskOutput> {
    let outcome = match work {
        Work::Fetch { origin, timeout, recipe } => {
            Outcome::Snapshot(fetch::fetch(context, origin, recipe.as_ref(), timeout.0)?)
        }
        Work::Receive { origin, timeout, name } => {
            Outcome::Built { artifacts: receive::receive(context, origin, name.as_deref(), timeout.0)? }
        }
        Work::LookUpPackage { purl, tag_search, timeout } => {
            let request = Request::LookUpPackage { purl: purl.clone(), tag_search: tag_search.clone() };
            let look_up = || context.ask_subprocess(&context.dirs()?, &request, timeout.0);
            Outcome::FoundPackage(retrying(context.task_io, Download::Source, look_up)?)
        }
        Work::Resolve { image, is_base } => Outcome::Resolved(context.toolchains.resolve(context, image, *is_base)?),
        Work::ReadFile { snapshot, path } => {
            let request = Request::ReadFile { path: path.clone() };
            Outcome::Read { text: context.ask_subprocess(&context.dirs_with(*snapshot)?, &request, analyse::TIMEOUT)? }
        }
        Work::RetraceImage { pair, build, parts } => {
            Outcome::Retraced(image_build::retrace(context, pair, build, parts)?)
        }
        Work::Prepare { script, published } => {
            Outcome::Snapshot(prepare::prepare(context, script, published.as_ref())?)
        }
        Work::CompareContents { rebuilt, given } => {
            let dirs = context.dirs()?;
            context.fetch_into(&dirs, &dirs.source(), &work.inputs())?;
            let request = Request::CompareContents { rebuilt: rebuilt.clone(), given: given.clone() };
            Outcome::ComparedContents(context.ask_subprocess(&dirs, &request, analyse::TIMEOUT)?)
        }
        Work::Compare { a, b, clues } => Outcome::Compared(analyse::compare(context, a, b, clues, &work.inputs())?),
        Work::Build { script, artifacts, .. } => return build::build(context, script, artifacts),
        Work::Retrace { pair, artifacts, ignores_programs } => {
            Outcome::Retraced(trace::retrace(context, pair, artifacts, *ignores_programs)?)
        }
        Work::Slice { pair, inputs, artifacts, steps } => {
            Outcome::Sliced(rerun::slice(context, pair, *inputs, artifacts, steps)?)
        }
        Work::Rerun { script, rerun, .. } => return rerun::rerun(context, script, rerun),
        Work::FindRaces { pair, artifacts } => {
            Outcome::FoundRaces { races: trace::find_races(context, pair, artifacts)? }
        }
        Work::ChooseSteps { pair, inputs, artifacts } => {
            Outcome::ChoseSteps(rerun::choose_steps(context, pair, *inputs, artifacts)?)
        }
        Work::Stress { script, archive, seconds } => {
            Outcome::Stressed { tallies: rerun::stress(context, script, *archive, *seconds)? }
        }
        Work::FindPass { script, archive, seconds } => {
            Outcome::FoundPass(rerun::find_pass(context, script, *archive, *seconds)?)
        }
        Work::TryRounds { script, output, rounds } => {
            Outcome::TriedRounds { differing: rerun::try_rounds(context, script, output, rounds)? }
        }
        Work::Patch { snapshot, patch } => Outcome::Snapshot(patch::apply(context, *snapshot, patch)?),
        Work::Audit { originals, patched } => {
            Outcome::Audited { losses: trace::audit(context, originals, patched, &work.inputs())? }
        }
        Work::Checkout { repository, rev, timeout } => {
            Outcome::Snapshot(fetch::checkout(context, repository, &[rev], timeout.0)?)
        }
        Work::History { repository, good, bad, timeout } => {
            Outcome::Listed { commits: fetch::history(context, repository, [good, bad], timeout.0)? }
        }
    };
    Ok(outcome.into())
}

impl From<Outcome> for TaskOutput {
    fn from(outcome: Outcome) -> Self {
        Self {
            outcome,
            outlines: Vec::new(),
            trace: None,
            inputs: None,
            missed_git: false,
            coverage: Coverage::default(),
            generated: None,
        }
    }
}

impl Context<'_> {
    fn dirs(&self) -> Result<JobDirs> {
        Ok(self.sandbox.dirs(self.scratch)?)
    }

    fn dirs_with(&self, snapshot: Digest) -> Result<JobDirs> {
        let dirs = self.dirs()?;
        snapshot::lay_out(snapshot, &dirs, self.store, &Plan::held(Utc::now(), Supervision::Off), &mut |_, _| ())?;
        Ok(dirs)
    }

    /// Each blob lies under its hash.
    fn fetch_into(&self, dirs: &JobDirs, folder: &Path, blobs: &[Digest]) -> Result<()> {
        for digest in BTreeSet::from_iter(blobs) {
            let file = folder.join(digest.to_string());
            self.store.fetch(*digest, &file)?;
            dirs.give_to_job(&file)?;
        }
        Ok(())
    }

    fn unpack_upload(&self, dirs: &JobDirs, upload: Digest, timeout: Duration) -> Result<()> {
        self.fetch_archive(dirs, upload)?;
        self.ask_subprocess(dirs, &Request::Unpack, timeout)
    }

    /// The blob then lies in HOME as [`ARCHIVE_FILE`].
    fn fetch_archive(&self, dirs: &JobDirs, blob: Digest) -> Result<()> {
        let archive = dirs.home().join(ARCHIVE_FILE);
        self.store.fetch(blob, &archive)?;
        Ok(dirs.give_to_job(&archive)?)
    }

    /// The file then lies in HOME as [`ARCHIVE_FILE`].
    fn download(&self, dirs: &JobDirs, url: &str, sha256: Digest, timeout: Duration) -> Result<()> {
        let request = Request::Download { url: url.into(), sha256 };
        retrying(self.task_io, Download::Source, || self.ask_subprocess(dirs, &request, timeout))
    }

    /// Has a sandboxed copy of this program deal with foreign bytes, in the job's source folder.
    fn ask_subprocess<T: DeserializeOwned>(&self, dirs: &JobDirs, request: &Request, timeout: Duration) -> Result<T> {
        let request_file = dirs.home().join(REQUEST_FILE);
        // An earlier attempt's subprocess could have left a link here.
        let _ = fs::remove_file(&request_file);
        fs::write(&request_file, serde_json::to_vec(request)?)?;
        dirs.give_to_job(&request_file)?;
        let (downloads, env) = (request.downloads(), self.task_io.secrets().for_source());
        let job = Job { network: downloads, downloads, env, ..self.sandbox.subprocess_job(timeout) };
        self.sandbox.run(dirs, &job, self.task_io)?.ensure_success(request.activity())?;
        let answer: Result<T, String> =
            serde_json::from_reader(BufReader::new(open_untrusted(&dirs.home().join(ANSWER_FILE))?))?;
        answer.map_err(|message| {
            TaskError::failed(String::from_utf8_lossy(
                &self.sandbox.masked_in_output(self.task_io).mask(message.as_bytes()),
            ))
        })
    }
}

/// Opens a file that a sandboxed process wrote, and could have made a link or a pipe instead.
fn open_untrusted(path: &Path) -> Result<File> {
    Ok(File::options().read(true).custom_flags((OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK).bits()).open(path)?)
}
