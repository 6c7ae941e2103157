//! Reads traces, which a build could have tampered with.

use std::fs::{self, File};
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, ensure};
use samebits_model::limits;
use samebits_model::race::TracedRace;
use samebits_model::recipe::FILE_NAME;
use samebits_model::step::Origins;
use samebits_model::task::TracedPair;
use samebits_model::trace::Trace;
use samebits_provenance::Scripts;

/// The traces lie in `home`, and the working folder is the source.
pub fn retrace(home: &Path, pair: &TracedPair, artifacts: &[String], ignores_programs: bool) -> Result<Origins> {
    let [a, b] = read_pair(home, pair)?;
    let paths: Vec<_> = artifacts.iter().map(|artifact| in_source(pair, artifact)).collect();
    let origins = samebits_provenance::origins([&a, &b], &paths, ignores_programs, &mut scripts(pair));
    Ok(for_report(pair, origins))
}

pub fn races(home: &Path, pair: &TracedPair, artifacts: &[String]) -> Result<Vec<TracedRace>> {
    let [a, b] = read_pair(home, pair)?;
    let paths: Vec<_> = artifacts.iter().map(|artifact| in_source(pair, artifact)).collect();
    Ok(samebits_provenance::races([&a, &b], &paths))
}

pub fn read_pair(home: &Path, pair: &TracedPair) -> Result<[Trace; 2]> {
    let [a, b] = pair.traces.map(|trace| read_trace(&home.join(trace.to_string())));
    Ok([a?, b?])
}

pub fn scripts(pair: &TracedPair) -> Scripts<'_> {
    Scripts::new(&pair.build, &script)
}

/// The path from the source folder, for one from the build's folder.
pub fn in_source(pair: &TracedPair, path: &str) -> String {
    let folders = pair.subdir.iter().flat_map(|subdir| subdir.split('/')).filter(|part| !matches!(*part, "" | "."));
    folders.chain([path]).collect::<Vec<_>>().join("/")
}

pub fn in_build_folder(pair: &TracedPair, path: &str) -> String {
    path.strip_prefix(&in_source(pair, "")).unwrap_or(path).into()
}

/// Names artifacts as the recipe does. Adds candidate lines, and the recipe's text, which a fix may change.
pub fn for_report(pair: &TracedPair, mut origins: Origins) -> Origins {
    for artifact in origins.steps.iter_mut().flat_map(|step| &mut step.artifacts) {
        *artifact = in_build_folder(pair, artifact);
    }
    super::lines::add_candidates(&mut origins);
    let recipes = [in_source(pair, FILE_NAME), FILE_NAME.into()];
    origins.scripts.extend(recipes.into_iter().filter_map(|name| Some((name.clone(), script(&name)?))));
    origins
}

/// A plain text file of the source, which a patch can change.
pub fn script(name: &str) -> Option<String> {
    let is_plain = fs::canonicalize(name).ok()? == std::path::absolute(name).ok()? && !name.starts_with('/');
    let fits = fs::metadata(name).is_ok_and(|file| file.is_file() && file.len() <= limits::SCRIPT_BYTES);
    (is_plain && fits).then(|| fs::read_to_string(name).ok())?.filter(|text| !text.contains('\0'))
}

pub fn read_trace(file: &Path) -> Result<Trace> {
    let trace: Trace = serde_json::from_reader(BufReader::new(zstd::Decoder::new(File::open(file)?)?))?;
    ensure!(trace.is_sound(), "a trace is damaged");
    Ok(trace)
}
