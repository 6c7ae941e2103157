//! Runs a reproducer's step under its two plans.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use samebits_executor::{BlobStore, folder};
use samebits_model::digest::Digest;
use samebits_model::recipe::{Origin, check_inner_path};
use samebits_model::task::{Leftovers, Outcome, Purpose, Script, Tracing, Work};
use samebits_sandbox::tree::Scratch;

use super::{INPUTS, MANIFEST, Manifest, OUTPUT, STEP, Side};
use crate::local::LocalRunner;
use crate::terminal::progress;

/// A step that fails does not differ, or a reducer would head for an input that merely breaks it.
pub fn differs(runner: &LocalRunner, reproducer: &Path, candidate: Option<&Path>) -> Result<bool> {
    let read = |name| {
        fs::read_to_string(reproducer.join(name))
            .with_context(|| format!("cannot read {name} in {}", reproducer.display()))
    };
    let manifest: Manifest =
        serde_json::from_str(&read(MANIFEST)?).with_context(|| format!("{MANIFEST} is damaged"))?;
    let perform = |work| runner.perform(&work);

    let origin = Origin::Upload { sha256: pack_inputs(runner, reproducer, &manifest, candidate)? };
    let Outcome::Snapshot(snapshot) = perform(Work::Fetch { origin, timeout: manifest.timeout, recipe: None })?.outcome
    else {
        bail!("the inputs cannot be unpacked")
    };
    let output = |Side { plan, env }: &Side| -> Result<Option<Digest>> {
        let script = Script {
            leftovers: Leftovers::default(),
            compiled_by_prepare: Vec::new(),
            command: read(STEP)?,
            toolchain: "default".into(),
            image: manifest.image.clone(),
            snapshot: snapshot.sha256,
            subdir: None,
            env: env.clone(),
            plan: plan.clone(),
            timeout: manifest.timeout,
            network: false,
            tracing: Tracing::Off,
        };
        let result = perform(Work::Build { script, purpose: Purpose::Repeat, artifacts: vec![OUTPUT.into()] })?;
        let Outcome::Built { artifacts } = result.outcome else {
            progress(format_args!("the step failed: {}", result.log_tail.trim()));
            return Ok(None);
        };
        Ok(artifacts.first().map(|artifact| artifact.sha256))
    };
    let Some(held) = output(&manifest.sides[0])? else { return Ok(false) };
    for _ in 0..manifest.tries {
        match output(&manifest.sides[1])? {
            Some(varied) if varied == held => {}
            varied => return Ok(varied.is_some()),
        }
    }
    Ok(false)
}

fn pack_inputs(
    runner: &LocalRunner,
    reproducer: &Path,
    manifest: &Manifest,
    candidate: Option<&Path>,
) -> Result<Digest> {
    let scratch = Scratch::inside(runner.scratch())?;
    let (copy, archive) = (scratch.path().join(INPUTS), scratch.path().join("inputs.tar.zst"));
    for entry in walkdir::WalkDir::new(reproducer.join(INPUTS)) {
        let entry = entry?;
        let to = copy.join(entry.path().strip_prefix(reproducer.join(INPUTS))?);
        if entry.file_type().is_dir() { fs::create_dir_all(to)? } else { fs::copy(entry.path(), to).map(drop)? }
    }
    if let Some(candidate) = candidate {
        let input = manifest.input.as_deref().filter(|input| check_inner_path(input).is_ok());
        let input = input.with_context(|| format!("the step has no input to replace; name one in {MANIFEST}"))?;
        fs::write(
            copy.join(input),
            fs::read(candidate).with_context(|| format!("cannot read {}", candidate.display()))?,
        )?;
    }
    folder::pack_whole(&copy, &archive)?;
    runner.store.keep(&archive)
}
