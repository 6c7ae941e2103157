//! Finds what a patched build has lost.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use samebits_dockerfile::by_products;
use samebits_model::artifact::Artifact;
use samebits_model::digest::Digest;
use samebits_model::image_build::FOLDER;
use samebits_model::task::Yield;

use super::{map_file, read_trace};

const LOSSES: usize = 5;

/// Names that already differed between the originals, such as temporary ones, may change. All blobs lie in the working folder.
pub fn audit(originals: &[Yield; 2], patched: &Yield) -> Result<Vec<String>> {
    let is_unchanged =
        |artifact: &Artifact| originals.iter().chain([patched]).all(|run| run.artifacts.contains(artifact));
    let names = |run: &Yield| {
        names(run.artifacts.iter().filter(|artifact| !artifact.path.starts_with(FOLDER) || !is_unchanged(artifact)))
    };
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

fn names<'a>(artifacts: impl Iterator<Item = &'a Artifact>) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    for artifact in artifacts {
        names.insert(artifact.path.clone());
        names.extend((artifact.size > 0).then(|| format!("the contents of {}", artifact.path)));
        if artifact.link.is_none() {
            names.extend(samebits_analysis::inventory(
                &artifact.path,
                &map_file(Path::new(&artifact.sha256.to_string()))?,
            ));
        }
    }
    names.retain(|name| !is_dispensable(name));
    Ok(names)
}

/// In an image, a patch may remove by-products, and with them the entries of the folders above.
fn is_dispensable(name: &str) -> bool {
    let mut places = name.split(" › ");
    let is_in_image = places.next().is_some_and(|artifact| artifact.contains(FOLDER));
    is_in_image && places.next().is_some_and(|entry| entry.ends_with('/') || by_products::is_dispensable(entry))
}
