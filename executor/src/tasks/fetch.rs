//! Turns any kind of source into a snapshot, and lists the commits of a repository.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use chrono::DateTime;
use samebits_model::limits;
use samebits_model::recipe::Origin;
use samebits_model::study::Commit;
use samebits_model::task::{FoundRecipes, RecipeLookup, Repository, Snapshot};
use samebits_model::task_error::{Result, TaskError};
use samebits_model::text::escape;
use samebits_sandbox::{Job, JobDirs, tree};

use super::retry::{Download, retrying};
use super::{Context, open_untrusted};
use crate::snapshot;
use crate::subprocess::Request;

const CHECKOUT: &str = concat!(include_str!("clone.sh"), include_str!("checkout.sh"));
const HISTORY: &str = concat!(include_str!("clone.sh"), include_str!("history.sh"));

/// A hash, and a subject that is cut to 50 columns.
const COMMIT_LIST_BYTES: u64 = 1000 * limits::COMMITS as u64;
/// A recipe is read just far enough to be refused for its size.
const TEXT_BYTES: u64 = limits::BODY_BYTES + 1;

pub fn fetch(context: &Context, origin: &Origin, lookup: Option<&RecipeLookup>, timeout: Duration) -> Result<Snapshot> {
    let dirs = context.dirs()?;
    match origin {
        Origin::Files { files } => write_files(&dirs, files)?,
        Origin::Upload { sha256 } => context.unpack_upload(&dirs, *sha256, timeout)?,
        Origin::Url { url, sha256 } => {
            context.download(&dirs, url, *sha256, timeout)?;
            context.ask_subprocess(&dirs, &Request::UnpackRelease, timeout)?
        }
        Origin::Git { url, rev } => {
            let recipes = lookup.into_iter().flat_map(|lookup| [&lookup.path].into_iter().chain(&lookup.base_branch));
            let arguments: Vec<_> =
                [rev.as_deref().unwrap_or("HEAD")].into_iter().chain(recipes.map(String::as_str)).collect();
            return checkout(context, &Repository::Url(url.clone()), &arguments, timeout);
        }
    }
    pack_source(context, dirs)
}

/// `arguments` are those of `checkout.sh`, from the revision on.
pub fn checkout(context: &Context, repository: &Repository, arguments: &[&str], timeout: Duration) -> Result<Snapshot> {
    let dirs = run_git(context, repository, CHECKOUT, arguments, timeout)?;
    snapshot::level_mtimes(&dirs.source())?;
    pack_source(context, dirs)
}

pub fn history(context: &Context, repository: &Repository, ends: [&str; 2], timeout: Duration) -> Result<Vec<Commit>> {
    let dirs = run_git(context, repository, HISTORY, &[ends[0], ends[1], &limits::COMMITS.to_string()], timeout)?;
    let lines = left_in_home(&dirs, "commits", COMMIT_LIST_BYTES)?.unwrap_or_default();
    let commit = |(id, subject): (&str, &str)| Commit { id: id.into(), subject: subject.trim().into() };
    let is_id = |(id, _): &(&str, &str)| id.len() >= 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
    Ok(lines.split("\\x0a").filter_map(|line| line.split_once(' ')).filter(is_id).map(commit).collect())
}

fn run_git(
    context: &Context,
    repository: &Repository,
    script: &str,
    arguments: &[&str],
    timeout: Duration,
) -> Result<JobDirs> {
    retrying(context.task_io, Download::Source, || {
        let dirs = context.dirs()?;
        run_git_once(context, &dirs, repository, script, arguments, timeout).map(|()| dirs)
    })
}

fn run_git_once(
    context: &Context,
    dirs: &JobDirs,
    repository: &Repository,
    script: &str,
    arguments: &[&str],
    timeout: Duration,
) -> Result<()> {
    let url = match repository {
        Repository::Url(url) => url,
        Repository::Upload(sha256) => {
            let unpacked = context.dirs()?;
            context.unpack_upload(&unpacked, *sha256, timeout)?;
            fs::rename(unpacked.source(), dirs.home().join("repository"))?;
            "upload"
        }
    };
    // Even an upload may have submodules to fetch.
    let mut job = Job {
        network: context.machine.network,
        downloads: true,
        env: context.task_io.secrets().for_source(),
        ..Job::shell(script, timeout)
    };
    job.argv.extend(["git", url].iter().chain(arguments).map(|word| word.to_string()));
    let exit = context.sandbox.run(dirs, &job, context.task_io)?;
    if let Some(refusal) = left_in_home(dirs, "refusal", TEXT_BYTES)? {
        return Err(TaskError::failed(refusal));
    }
    Ok(exit.ensure_success("fetching the source")?)
}

fn pack_source(context: &Context, dirs: JobDirs) -> Result<Snapshot> {
    let head = left_in_home(&dirs, "commit", TEXT_BYTES)?;
    let (commit, seconds) = head.as_deref().and_then(|line| line.split_once(' ')).unzip();
    let committed_at = seconds.and_then(|seconds| DateTime::from_timestamp(seconds.parse().ok()?, 0));
    let is_unreachable = left_in_home(&dirs, "unreachable", TEXT_BYTES)?.is_some_and(|commit| !commit.is_empty());
    let recipes = FoundRecipes {
        own: left_in_home(&dirs, "own-recipe", TEXT_BYTES)?,
        base: left_in_home(&dirs, "base-recipe", TEXT_BYTES)?,
    };

    tree::remove(&dirs.home())?;
    fs::create_dir(dirs.home())?;
    Ok(Snapshot {
        commit: commit.map(String::from),
        committed_at,
        is_unreachable,
        recipes,
        ..snapshot::pack(&dirs, context.store, context.task_io)?
    })
}

fn write_files(dirs: &JobDirs, files: &BTreeMap<String, String>) -> Result<()> {
    for (name, text) in files {
        let path = dirs.source().join(name.trim_end_matches('/'));
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(&path, text)?;
        // A recipe has no way to give a mode, and a script that cannot be run is never what it means.
        fs::set_permissions(&path, Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 }))?;
    }
    Ok(snapshot::level_mtimes(&dirs.source())?)
}

/// A file that the checkout wrote for us, escaped.
fn left_in_home(dirs: &JobDirs, name: &str, most: u64) -> Result<Option<String>> {
    let path = dirs.home().join(name);
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    open_untrusted(&path)?.take(most).read_to_end(&mut bytes)?;
    Ok(Some(escape(&bytes)))
}
