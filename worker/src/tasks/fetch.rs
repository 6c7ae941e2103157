//! Turns any kind of source into a snapshot.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use anyhow::{Context as _, Result};
use chrono::{DateTime, Utc};
use samebits_model::recipe::Origin;
use samebits_model::task::Snapshot;

use super::{Context, open_untrusted};
use crate::helper::{ARCHIVE_FILE, Request};
use crate::sandbox::{Job, Stage};
use crate::{snapshot, tree};

const CHECKOUT: &str = include_str!("checkout.sh");

pub fn fetch(context: &Context, origin: &Origin, timeout: Duration) -> Result<Snapshot> {
    let stage = context.stage()?;
    let (mut commit, mut committed_at) = (None, None);
    match origin {
        Origin::Files { files } => write_files(&stage, files)?,
        Origin::Upload { sha256 } => {
            let archive = stage.home().join(ARCHIVE_FILE);
            context.depot.fetch(*sha256, &archive)?;
            stage.hand_over(&archive)?;
            context.ask_helper(&stage, &Request::Unpack, timeout)?
        }
        Origin::Url { url, sha256 } => {
            context.ask_helper(&stage, &Request::Download { url: url.clone(), sha256: *sha256 }, timeout)?
        }
        Origin::Git { url, rev } => {
            (commit, committed_at) = Some(check_out(context, &stage, url, rev.as_deref(), timeout)?).unzip()
        }
    }
    tree::remove(&stage.home())?;
    fs::create_dir(stage.home())?;
    Ok(Snapshot { commit, committed_at, ..snapshot::pack(&stage, context.depot)? })
}

fn write_files(stage: &Stage, files: &BTreeMap<String, String>) -> Result<()> {
    for (name, text) in files {
        let path = stage.source().join(name.trim_end_matches('/'));
        fs::create_dir_all(path.parent().unwrap_or(&path))?;
        fs::write(&path, text)?;
        // A recipe has no way to give a mode, and a script that cannot be run is never what it means.
        fs::set_permissions(&path, Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 }))?;
    }
    Ok(())
}

fn check_out(
    context: &Context,
    stage: &Stage,
    url: &str,
    rev: Option<&str>,
    timeout: Duration,
) -> Result<(String, DateTime<Utc>)> {
    let mut job = Job { network: true, ..Job::shell(CHECKOUT, timeout) };
    job.argv.extend(["checkout", url, rev.unwrap_or("HEAD")].map(String::from));
    context.sandbox.run(stage, &job, context.monitor)?.ensure_success("fetching the source")?;

    let mut line = String::new();
    open_untrusted(&stage.home().join("commit"))?.take(100).read_to_string(&mut line)?;
    let (commit, seconds) = line.trim().split_once(' ').context("git named no commit")?;
    Ok((commit.into(), DateTime::from_timestamp(seconds.parse()?, 0).unwrap_or_default()))
}
