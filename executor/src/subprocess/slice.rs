//! Cuts steps out of a traced run, and packs them with the inputs that they need.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow};
use samebits_model::artifact::Artifact;
use samebits_model::digest::Digest;
use samebits_model::slice::{RECORDING_FILE, Recording, Slice, StepName};
use samebits_model::stress::{STEPS_FILE, StressSet};
use samebits_model::task::TracedPair;
use samebits_model::trace::Trace;

use super::{ARCHIVE_FILE, traces};

/// The blobs lie in `home`, and the working folder is the source.
pub fn cut(
    home: &Path,
    pair: &TracedPair,
    inputs: Digest,
    artifacts: &[Artifact],
    steps: &[StepName],
) -> Result<Slice> {
    let [held, varied] = traces::read_pair(home, pair)?;
    let hashes = hashes(pair, artifacts);
    let mut cut = samebits_provenance::slice::cut([&held, &varied], &hashes, steps, &mut traces::scripts(pair))
        .map_err(|why| anyhow!(why))?;
    for (path, _) in &mut cut.recording.artifacts {
        *path = traces::in_build_folder(pair, path);
    }
    let archive = home.join(ARCHIVE_FILE);
    pack(
        (RECORDING_FILE, &serde_json::to_vec(&cut.recording)?),
        [&cut.recording],
        &held,
        &home.join(inputs.to_string()),
        &archive,
    )?;
    Ok(Slice {
        archive: crate::hash_file(&archive)?,
        programs: cut.programs,
        origins: traces::for_report(pair, cut.origins),
        omitted: cut.omitted,
        can_be_named: cut.can_be_named,
        has_joined_steps: cut.has_joined_steps,
        cpu_seconds: cut.cpu_seconds,
        build_cpu_seconds: held.processes.first().map_or(0.0, |shell| shell.cpu_seconds),
    })
}

/// The blobs lie in `home`.
pub fn choose_steps(home: &Path, pair: &TracedPair, inputs: Digest, artifacts: &[Artifact]) -> Result<StressSet> {
    let [held, varied] = traces::read_pair(home, pair)?;
    let chosen = samebits_provenance::slice::choose_steps([&held, &varied], &hashes(pair, artifacts));
    let (archive, recordings) = (home.join(ARCHIVE_FILE), chosen.steps.iter().map(|step| &step.recording));
    pack(
        (STEPS_FILE, &serde_json::to_vec(&chosen.steps)?),
        recordings,
        &held,
        &home.join(inputs.to_string()),
        &archive,
    )?;
    Ok(StressSet {
        archive: crate::hash_file(&archive)?,
        steps: chosen.steps.into_iter().map(|recorded| recorded.step).collect(),
        all_steps: chosen.all_steps,
        seconds: chosen.seconds,
    })
}

fn hashes(pair: &TracedPair, artifacts: &[Artifact]) -> BTreeMap<String, Digest> {
    artifacts.iter().map(|artifact| (traces::in_source(pair, &artifact.path), artifact.sha256)).collect()
}

/// `index` is the name and the text of the file that describes the recordings.
fn pack<'r>(
    index: (&str, &[u8]),
    recordings: impl IntoIterator<Item = &'r Recording>,
    trace: &Trace,
    inputs: &Path,
    archive: &Path,
) -> Result<()> {
    let mut archive = tar::Builder::new(zstd::Encoder::new(File::create(archive)?, 1)?);
    let mut add = |name: &str, length: u64, contents: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(length);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, contents)
    };
    let (name, mut text) = index;
    add(name, text.len() as u64, &mut text)?;

    let mut needed = HashSet::new();
    for Recording { commands, .. } in recordings {
        let remade: HashSet<_> = commands.iter().flat_map(|command| &command.writes).map(|file| file.version).collect();
        let reads = commands.iter().flat_map(|command| &command.reads);
        needed.extend(reads.filter(|file| !remade.contains(&file.version)).map(|file| file.sha256));
    }
    let mut kept = zstd::Decoder::new(File::open(inputs)?)?;
    for (sha256, length) in &trace.kept {
        let mut contents = kept.by_ref().take(*length);
        if needed.contains(sha256) {
            add(&sha256.to_string(), *length, &mut contents)?;
        }
        io::copy(&mut contents, &mut io::sink())?;
    }
    archive.into_inner()?.finish()?;
    Ok(())
}
