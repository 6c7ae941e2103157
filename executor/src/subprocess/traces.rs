//! Reads traces, which a build could have tampered with.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, ensure};
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::recipe::FILE_NAME;
use samebits_model::step::Origins;
use samebits_model::trace::Trace;
use samebits_provenance::Scripts;

/// The traces lie in `home`, and the working folder is the source.
pub fn retrace(home: &Path, traces: [Digest; 2], artifacts: &[String], build: &str, subdir: &str) -> Result<Origins> {
    let [a, b] = traces.map(|trace| read_trace(&home.join(trace.to_string())));
    let in_source = |name: &str| {
        let parts = subdir.split('/').filter(|part| !matches!(*part, "" | ".")).chain([name]);
        parts.collect::<Vec<_>>().join("/")
    };
    let names: BTreeMap<_, _> = artifacts.iter().map(|artifact| (in_source(artifact), artifact)).collect();
    let paths = Vec::from_iter(names.keys().cloned());
    let mut origins = samebits_provenance::origins([&a?, &b?], &paths, &mut Scripts::new(build, &script));
    for step in &mut origins.steps {
        step.artifacts = step.artifacts.iter().filter_map(|path| Some(names.get(path)?.to_string())).collect();
    }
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

pub fn read_trace(file: &Path) -> Result<Trace> {
    let trace: Trace = serde_json::from_reader(BufReader::new(zstd::Decoder::new(File::open(file)?)?))?;
    ensure!(trace.is_sound(), "a trace is damaged");
    Ok(trace)
}
