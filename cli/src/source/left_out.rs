//! Tells the user when a build failed for want of a file that stayed behind. Only this machine knows those files.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use samebits_executor::is_compiled;
use samebits_model::artifact::ArtifactGlobs;
use samebits_model::recipe::Recipe;
use samebits_model::text::{escape, list};

use super::{Listing, walk_without_git};

const MOST_FILES: usize = 200_000;
const NAMED: usize = 3;
/// How tools say that a file is missing.
const COMPLAINTS: [&str; 14] = [
    "no such file",
    "not found",
    "no rule to make",
    "cannot find",
    "can't find",
    "could not find",
    "cannot open",
    "can't open",
    "cannot locate",
    "can't locate",
    "does not exist",
    "no module named",
    "missing",
    "failed to read",
];

/// Each entry is ready for `include`, and is the outermost folder that stayed behind whole, or else a file.
#[derive(Default)]
pub struct LeftOut {
    /// Those with a file that the log says is missing.
    pub missed: BTreeSet<String>,
    others: BTreeSet<String>,
}

impl LeftOut {
    pub fn find(listing: &Listing, recipe: &Recipe, log: &str) -> Self {
        let complaints = log.lines().filter(|line| is_complaint(line));
        let words = complaints.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"._-+@/".contains(c)));
        let words: HashSet<_> =
            words.map(|word| word.trim_end_matches(['.', '/'])).filter(|word| word.len() > 1).collect();
        let sent_folders: HashSet<_> = listing.files.keys().flat_map(|name| name.ancestors()).collect();
        let artifacts = ArtifactGlobs::new(&recipe.artifacts).ok();

        let mut left_out = Self::default();
        for entry in walk_without_git(&listing.root).flatten().take(MOST_FILES) {
            let Ok(name) = entry.path().strip_prefix(&listing.root) else { continue };
            let in_folder = name.strip_prefix(&listing.subdir).ok();
            let is_artifact =
                in_folder.zip(artifacts.as_ref()).is_some_and(|(path, artifacts)| artifacts.is_match(path));
            let Some(outermost) = name.ancestors().take_while(|part| !sent_folders.contains(part)).last() else {
                continue;
            };
            if is_artifact {
                continue;
            }
            if words.iter().any(|word| is_meant(name, word)) {
                left_out.missed.insert(pattern(listing, outermost));
            } else if name == outermost && in_folder.is_some() && !is_compiled(entry.path()) {
                left_out.others.insert(pattern(listing, outermost));
            }
        }
        left_out
    }

    /// A sentence with no full stop, unless nothing stayed behind.
    pub fn advice(&self, recipe: &Recipe) -> Option<String> {
        if !self.missed.is_empty() {
            let include = toml::Value::from(Vec::from_iter(recipe.include.iter().chain(&self.missed).cloned()));
            let missed = list(self.missed.iter().map(|path| escape(path.as_bytes())));
            return Some(format!(
                "The build needs {missed}, which was left out because git does not track it. To send it, set `include = {include}` in the recipe"
            ));
        }
        let example = toml::Value::from(vec![self.others.first()?.clone()]);
        let named = list(self.others.iter().take(NAMED).map(|path| escape(path.as_bytes())));
        Some(format!(
            "Files that git does not track were left out, such as {named}. If the build needs one, name it in the recipe, as in `include = {example}`"
        ))
    }
}

fn is_complaint(line: &str) -> bool {
    let line = line.to_lowercase();
    COMPLAINTS.iter().any(|words| line.contains(words))
}

/// A tool names a file by its whole path in the sandbox, by the end of its path, or as a module.
fn is_meant(name: &Path, word: &str) -> bool {
    let word = Path::new(word.trim_start_matches("./").trim_start_matches("../"));
    let is_module =
        name.extension().is_some_and(|extension| ["py", "rs", "js", "pm", "rb"].iter().any(|kind| extension == *kind));
    name.ends_with(word)
        || (word.is_absolute() && word.ends_with(name))
        || (is_module && name.file_stem() == Some(word.as_os_str()) && name.components().count() <= 3)
}

fn pattern(listing: &Listing, name: &Path) -> String {
    let path = name.strip_prefix(&listing.subdir).map_or_else(|_| Path::new("/").join(name), PathBuf::from);
    let slash = if listing.root.join(name).is_dir() { "/" } else { "" };
    format!("{}{slash}", globset::escape(&path.to_string_lossy()))
}
