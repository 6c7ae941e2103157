//! The sentences on how a rebuild compares with the given files.

use std::collections::{BTreeSet, HashSet};

use samebits_model::against::{AgainstReport, MatchResult, MismatchKind};
use samebits_model::artifact::Artifact;
use samebits_model::recipe::Against;
use samebits_model::text::{clip, list};

const NAME_BYTES: usize = 200;
const NAMES_SHOWN: usize = 3;

/// `files` are those that it speaks of.
pub fn of(report: &AgainstReport, result: MatchResult, files: &[Artifact], against: &Against) -> String {
    let contents = &report.contents;
    let set_aside = list(contents.set_aside.iter().map(|aside| aside.kind).collect::<BTreeSet<_>>());
    let names = few(files.iter().map(|file| &*file.path), 0);
    let mut sentences = vec![match result {
        MatchResult::Identical => format!("Identical: the rebuild matches {names} byte for byte."),
        MatchResult::SameContents => format!("Same contents: the rebuild equals {names} except for {set_aside}."),
        MatchResult::Different => {
            let names = few(contents.mismatches.iter().filter_map(|it| Some(&*it.location.first()?.name)), 0);
            format!("Different: the rebuild does not match {names}.")
        }
    }];

    let open = || contents.mismatches.iter().filter(|mismatch| mismatch.waived.is_none());
    let in_given = open().filter(|mismatch| {
        mismatch.location.len() > 1 && !matches!(mismatch.kind, MismatchKind::Missing | MismatchKind::Reworded)
    });
    let unaccounted = few(in_given.map(|mismatch| mismatch.name()), contents.unlisted_mismatches);
    match open().next() {
        Some(_) if !unaccounted.is_empty() => sentences.push(format!("The source does not account for {unaccounted}.")),
        Some(first) if first.location.len() > 1 || first.kind != MismatchKind::Changed => {
            sentences.push(format!("{} {}.", clip(first.name(), NAME_BYTES), first.summary))
        }
        Some(_) => {}
        None if report.matches => {}
        None if report.accepted && (result == MatchResult::Different || against.accept != Some(result)) => {
            sentences.push("Every difference is waived.".into())
        }
        None if !report.passes() && contents.unlisted_mismatches == 0 => {
            sentences.push(format!("To pass a difference in {set_aside}, accept `same-contents`."))
        }
        None => {}
    }
    if !against.inputs.is_empty() {
        let names = against.inputs.iter().filter_map(|path| path.rsplit('/').next());
        sentences.push(format!("The rebuild took {} from the published file.", list(names)));
    }
    sentences.join(" ")
}

fn few<'a>(names: impl Iterator<Item = &'a str>, unlisted: usize) -> String {
    let mut seen = HashSet::new();
    let names: Vec<_> = names.filter(|name| seen.insert(*name)).collect();
    let more = names.len().saturating_sub(NAMES_SHOWN) + unlisted;
    let shown = names.iter().take(NAMES_SHOWN).map(|name| clip(name, NAME_BYTES));
    list(shown.chain((more > 0).then(|| format!("{more} more"))))
}
