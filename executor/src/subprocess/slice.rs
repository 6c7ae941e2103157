//! Cuts a slice out of a traced run, and packs it with the inputs that it needs.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Result, anyhow};
use samebits_model::artifact::Artifact;
use samebits_model::digest::Digest;
use samebits_model::slice::{RECORDING_FILE, Recording, Slice, StepName};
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
    let hashes = artifacts.iter().map(|artifact| (traces::in_source(pair, &artifact.path), artifact.sha256)).collect();
    let mut cut = samebits_provenance::slice::cut([&held, &varied], &hashes, steps, &mut traces::scripts(pair))
        .map_err(|why| anyhow!(why))?;
    for (path, _) in &mut cut.recording.artifacts {
        *path = traces::in_build_folder(pair, path);
    }
    let archive = home.join(ARCHIVE_FILE);
    pack(&cut.recording, &held, &home.join(inputs.to_string()), &archive)?;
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

fn pack(recording: &Recording, trace: &Trace, inputs: &Path, archive: &Path) -> Result<()> {
    let mut archive = tar::Builder::new(zstd::Encoder::new(File::create(archive)?, 1)?);
    let mut add = |name: &str, length: u64, contents: &mut dyn Read| {
        let mut header = tar::Header::new_gnu();
        header.set_size(length);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, contents)
    };
    let json = serde_json::to_vec(recording)?;
    add(RECORDING_FILE, json.len() as u64, &mut &json[..])?;

    let remade: HashSet<_> =
        recording.commands.iter().flat_map(|command| &command.writes).map(|file| file.version).collect();
    let reads = recording.commands.iter().flat_map(|command| &command.reads);
    let needed: HashSet<_> = reads.filter(|file| !remade.contains(&file.version)).map(|file| file.sha256).collect();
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
