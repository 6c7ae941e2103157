//! Runs a recipe's `prepare`, and notes what it compiled from the project's own code.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path};
use std::time::Duration;

use samebits_model::factor::Factor;
use samebits_model::recipe::INPUTS_FOLDER;
use samebits_model::task::{ArchiveMembers, Script, Snapshot, Tracing};
use samebits_model::task_error::Result;
use samebits_model::text::unescape_path;
use samebits_provenance::MadeFromOwnCode;
use samebits_sandbox::{Job, JobDirs};

use super::retry::{Download, retrying};
use super::{Context, script, trace};
use crate::snapshot;
use crate::subprocess::Request;

const MOST_LISTED: usize = 5000;
const ZIP_MAGIC: &[u8] = b"PK\x03\x04";

pub fn prepare(context: &Context, script: &Script, published: Option<&ArchiveMembers>) -> Result<Snapshot> {
    let tracing = if context.machine.controls(Factor::Time) { Tracing::Hashes } else { Tracing::Off };
    let dirs = retrying(context.task_io, Download::Prepare, || {
        let dirs = script::lay_out(context, script)?;
        published.map_or(Ok(()), |members| add_published(context, &dirs, members, script.timeout.0))?;
        context.sandbox.cargo_config().map_or(Ok(()), |config| add_cargo_config(&dirs, config))?;
        script::working_folder(&dirs, script)?;
        let job = Job { tracing, downloads: true, ..script::job(context, script) };
        context.sandbox.run(&dirs, &job, context.task_io)?.ensure_success("`prepare`")?;
        Ok(dirs)
    })?;
    let snapshot = snapshot::pack(&dirs, context.store, context.task_io)?;
    // This trace may hold secrets, so it is never stored. Without one, any compiled file may be the project's own.
    let MadeFromOwnCode { compiled, derived } = trace::ask(context, &dirs, &Request::MadeFromOwnCode)?
        .unwrap_or_else(|| MadeFromOwnCode { compiled: snapshot.compiled_examples.clone(), derived: Vec::new() });
    let names: BTreeSet<_> = derived.into_iter().filter(|name| is_compiled(&dirs, name)).chain(compiled).collect();
    let has_no_secret = |name: &String| context.task_io.secrets().mask(name.as_bytes()) == name.as_bytes();
    let compiled_by_prepare = names.into_iter().filter(has_no_secret).take(MOST_LISTED).collect();
    Ok(Snapshot { compiled_by_prepare, ..snapshot })
}

fn add_published(context: &Context, dirs: &JobDirs, members: &ArchiveMembers, timeout: Duration) -> Result<()> {
    let unpacked = context.dirs()?;
    context.fetch_archive(&unpacked, members.archive)?;
    context.ask_subprocess::<()>(&unpacked, &Request::UnpackMembers { paths: members.paths.clone() }, timeout)?;
    Ok(fs::rename(unpacked.source(), dirs.home().join(INPUTS_FOLDER))?)
}

/// A source's snapshot has an empty HOME, so no link can lie in the way.
fn add_cargo_config(dirs: &JobDirs, config: &str) -> Result<()> {
    let folder = dirs.home().join(".cargo");
    fs::create_dir(&folder)?;
    fs::write(folder.join("config.toml"), config)?;
    dirs.give_to_job(&folder.join("config.toml"))?;
    Ok(dirs.give_to_job(&folder)?)
}

/// Tools that read the code also download archives and scripts, but into HOME.
fn is_compiled(dirs: &JobDirs, name: &str) -> bool {
    let in_home = name.strip_prefix("~/");
    let relative = unescape_path(in_home.unwrap_or(name));
    let path = if in_home.is_some() { dirs.home() } else { dirs.source() }.join(&relative);
    let is_plain = relative.components().all(|part| matches!(part, Component::Normal(_)))
        && path.canonicalize().is_ok_and(|real| real == path)
        && path.is_file();
    let is_packed_or_script = || is_zip(&path) || path.extension().is_some_and(|extension| extension == "js");
    is_plain && (snapshot::is_compiled(&path) || (in_home.is_none() && is_packed_or_script()))
}

fn is_zip(path: &Path) -> bool {
    let mut magic = [0; ZIP_MAGIC.len()];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == ZIP_MAGIC
}
