//! Reads traces, which a build could have tampered with.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, ensure};
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::recipe::FILE_NAME;
use samebits_model::step::Origins;
use samebits_model::task::Yield;
use samebits_model::trace::Trace;
use samebits_provenance::Scripts;

use super::map_file;

const LOSSES: usize = 5;

/// The traces lie in `home`, and the working folder is the source.
pub fn retrace(home: &Path, traces: [Digest; 2], artifacts: &[String], build: &str, subdir: &str) -> Result<Origins> {
    let [a, b] = traces.map(|trace| read_trace(&home.join(trace.to_string())));
    let in_source = |name: &str| {
        let parts = subdir.split('/').filter(|part| !matches!(*part, "" | ".")).chain([name]);
        parts.collect::<Vec<_>>().join("/")
    };
    let artifacts: Vec<_> = artifacts.iter().map(|artifact| in_source(artifact)).collect();
    let mut origins = samebits_provenance::origins([&a?, &b?], &artifacts, &mut Scripts::new(build, &script));
    let recipes = [in_source(FILE_NAME), FILE_NAME.into()];
    origins.scripts.extend(recipes.into_iter().filter_map(|name| Some((name.clone(), script(&name)?))));
    Ok(origins)
}

/// A plain text file of the source, which a patch can change.
fn script(name: &str) -> Option<String> {
    let is_plain = fs::canonicalize(name).ok()? == std::path::absolute(name).ok()? && !name.starts_with('/');
    let fits = fs::metadata(name).is_ok_and(|file| file.is_file() && file.len() <= limits::SCRIPT_BYTES);
    (is_plain && fits).then(|| fs::read_to_string(name).ok())?.filter(|text| !text.contains('\0'))
}

/// Names that already differed between the originals, such as temporary ones, may change. All blobs lie in the working folder.
pub fn audit(originals: &[Yield; 2], patched: &Yield) -> Result<Vec<String>> {
    let (a, b, patched_names) = (names(&originals[0])?, names(&originals[1])?, names(patched)?);
    let steady = &a & &b;
    let mut losses: Vec<_> = steady.difference(&patched_names).map(|name| format!("it loses {name}")).collect();
    if patched_names.len() > a.len().max(b.len()) {
        losses.extend(patched_names.difference(&(&a | &b)).map(|name| format!("it adds {name}")));
    } else if losses.is_empty() && patched_names.len() < a.len().min(b.len()) {
        losses.extend(a.difference(&patched_names).map(|name| format!("it loses {name}")));
    }
    if let [Some(a), Some(b), Some(patched)] = [originals[0].trace, originals[1].trace, patched.trace] {
        let flags =
            |trace: Digest| read_trace(Path::new(&trace.to_string())).map(|trace| samebits_provenance::flags(&trace));
        let lost = &(&flags(a)? & &flags(b)?) - &flags(patched)?;
        losses.extend(lost.iter().map(|flag| format!("it no longer runs {flag}")));
    }
    losses.truncate(LOSSES);
    Ok(losses)
}

fn names(run: &Yield) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for artifact in &run.artifacts {
        names.insert(artifact.path.clone());
        names.extend((artifact.size > 0).then(|| format!("the contents of {}", artifact.path)));
        if artifact.link.is_none() {
            names.extend(samebits_analysis::inventory(
                &artifact.path,
                &map_file(Path::new(&artifact.sha256.to_string()))?,
            ));
        }
    }
    Ok(names)
}

pub fn read_trace(file: &Path) -> Result<Trace> {
    let trace: Trace = serde_json::from_reader(BufReader::new(zstd::Decoder::new(File::open(file)?)?))?;
    ensure!(trace.is_sound(), "a trace is damaged");
    Ok(trace)
}
