//! Sections against runs: which are stable, and along which line the others differ.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use samebits_model::artifact::Artifact;
use samebits_model::digest::Digest;
use samebits_model::report::{Matrix, Run, SectionRow, Stability, Variant};
use samebits_model::section::{Place, PlaceKind, Section};
use samebits_model::task::Purpose;

/// A section's hash and size in each distinct result.
type Cells = Vec<Option<(Digest, u64)>>;

/// The given rows of the matrix. An artifact with no outline is one section.
pub fn matrix(runs: &[Run], outlines: &HashMap<Digest, Vec<Section>>, rows: Range<usize>) -> Matrix {
    let mut results: Vec<&Run> = Vec::new();
    let mut columns = Vec::new();
    for run in runs.iter().filter(|run| run.result.is_some() && run.purpose != Purpose::Fix) {
        let known = results.iter().position(|earlier| earlier.result == run.result);
        columns.push((run, known.unwrap_or(results.len())));
        results.extend(known.is_none().then_some(run));
    }

    let table = tabulate(&results, outlines);
    let mut judged: HashMap<Vec<usize>, Stability> = HashMap::new();
    let mut all: Vec<_> = table
        .into_iter()
        .map(|(location, cells)| {
            let pattern = cells.iter().map(|cell| cells.iter().take_while(|other| *other != cell).count()).collect();
            let stability = *judged.entry(pattern).or_insert_with_key(|pattern| stability(&columns, pattern));
            (stability, location, cells)
        })
        .collect();
    all.sort_by_key(|(stability, ..)| *stability);

    Matrix {
        total: all.len(),
        unstable: all.iter().filter(|(stability, ..)| stability.differs()).count(),
        rows: (all.into_iter().skip(rows.start).take(rows.len()))
            .map(|(stability, location, cells)| SectionRow {
                location,
                stability,
                variants: variants(&columns, &cells),
            })
            .collect(),
    }
}

/// Rows in the order in which their sections first appear.
fn tabulate(results: &[&Run], outlines: &HashMap<Digest, Vec<Section>>) -> Vec<(Vec<Place>, Cells)> {
    let mut by_path: BTreeMap<&str, Vec<(usize, &Artifact)>> = BTreeMap::new();
    for (column, run) in results.iter().enumerate() {
        for artifact in &run.artifacts {
            by_path.entry(&artifact.path).or_default().push((column, artifact));
        }
    }
    let mut table: Vec<(Vec<Place>, Cells)> = Vec::new();
    for (path, versions) in by_path {
        let is_outlined =
            versions.iter().all(|(_, artifact)| artifact.link.is_none() && outlines.contains_key(&artifact.sha256));
        let kinds_differ = versions.iter().any(|(_, artifact)| kind(artifact) != kind(versions[0].1));
        let mut row_of: HashMap<Vec<Place>, usize> = HashMap::new();
        for (column, artifact) in versions {
            let whole = [Section { location: Vec::new(), size: artifact.size, sha256: artifact.sha256 }];
            let mode = Section {
                location: vec![Place::new(PlaceKind::Field, "file mode")],
                size: 0,
                sha256: Digest::of(kind(artifact)),
            };
            let sections = if is_outlined { &outlines[&artifact.sha256][..] } else { &whole };
            for section in sections.iter().chain(kinds_differ.then_some(&mode)) {
                let row = *row_of.entry(section.location.clone()).or_insert_with(|| {
                    let location = [&[Place::new(PlaceKind::Artifact, path)], &section.location[..]].concat();
                    table.push((location, vec![None; results.len()]));
                    table.len() - 1
                });
                table[row].1[column] = Some((section.sha256, section.size));
            }
        }
    }
    table
}

fn kind(artifact: &Artifact) -> &'static str {
    match (&artifact.link, artifact.executable) {
        (Some(_), _) => "link",
        (None, true) => "executable",
        (None, false) => "file",
    }
}

/// `values` numbers the section's values, one for each result.
fn stability(columns: &[(&Run, usize)], values: &[usize]) -> Stability {
    let pairs = || columns.iter().enumerate().flat_map(|(index, a)| columns[..index].iter().map(move |b| (a, b)));
    let differing = || pairs().filter(|(a, b)| values[a.1] != values[b.1]).map(|(a, b)| (a.0, b.0));
    let within_toolchain = || differing().filter(|(a, b)| a.toolchain == b.toolchain);
    if within_toolchain().next().is_some() {
        // A varied run is usually on another host too, so the host is named only once a plan has differed by it alone.
        let by_host_alone =
            within_toolchain().all(|(a, b)| a.host != b.host) && within_toolchain().any(|(a, b)| a.plan == b.plan);
        return if by_host_alone { Stability::DiffersBetweenHosts } else { Stability::DiffersBetweenRuns };
    }
    if differing().next().is_some() {
        return Stability::DiffersBetweenToolchains;
    }
    if columns.len() < 2 { Stability::BuiltOnce } else { Stability::Stable }
}

fn variants(columns: &[(&Run, usize)], cells: &Cells) -> Vec<Variant> {
    let mut variants: Vec<Variant> = Vec::new();
    for (run, result) in columns {
        let (sha256, size) = cells[*result].map_or((None, 0), |(sha256, size)| (Some(sha256), size));
        match variants.iter_mut().find(|variant| variant.sha256 == sha256) {
            Some(variant) => variant.runs.push(run.id),
            None => variants.push(Variant { sha256, size, runs: vec![run.id] }),
        }
    }
    variants
}
