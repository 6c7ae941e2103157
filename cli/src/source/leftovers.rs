//! Guesses which files of a folder an earlier build has left there.
//!
//! A guess only says what to try: a run removes these files, and counts as generated those that the build makes again.
//! A wrong guess costs a build, and a missed file can hide a fault.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::time::SystemTime;

use anyhow::Result;
use samebits_executor::is_compiled;
use samebits_model::artifact::ArtifactGlobs;
use samebits_model::recipe::{FILE_NAME, Recipe};
use samebits_model::text::escape_path;

use super::Listing;
use super::outputs::Outputs;

/// The list travels in the recipe.
const MOST_BYTES: usize = 256 * 1024;
const NEWEST_FILES: usize = 4;
/// A folder with no product of a build is probably clean, and is not worth many trials.
const MOST_WITHOUT_A_PRODUCT: usize = 8;
const HEAD_BYTES: u64 = 400;

const TEMPLATE_EXTENSIONS: [&str; 3] = ["in", "tmpl", "template"];
const SIGNS_OF_A_BUILD: [&str; 3] = ["config.status", "CMakeCache.txt", ".ninja_log"];
/// A release ships these ready made, and its build cannot start without them.
const AUTOTOOLS_FILES: [&str; 13] = [
    "configure",
    "aclocal.m4",
    "ltmain.sh",
    "install-sh",
    "config.guess",
    "config.sub",
    "config.rpath",
    "depcomp",
    "compile",
    "missing",
    "test-driver",
    "ylwrap",
    "mdate-sh",
];

/// Besides `*.lock`. A tool would make one again, but with other versions of the dependencies.
const LOCK_FILES: [&str; 3] = ["go.sum", "package-lock.json", "pnpm-lock.yaml"];

/// A name in the upload, and the file.
type Entry<'a> = (&'a Path, &'a Path);

pub fn suspects(listing: &Listing, recipe: &Recipe) -> Result<Vec<String>> {
    let artifacts = ArtifactGlobs::new(&recipe.artifacts)?;
    let is_artifact = |name: &Path| name.strip_prefix(&listing.subdir).is_ok_and(|name| artifacts.is_match(name));
    let is_tracked = |name: &Path| listing.tracked.contains(name);
    let is_in_included = |name: &Path| !is_tracked(name) && listing.included.is_match(name);
    let all = || listing.files.iter().map(|(name, path)| (name.as_path(), path.as_path()));
    // What git tracks is source, unless the recipe calls it an artifact. So is a file that `include` names exactly.
    let is_doubtful = |(name, path): &Entry| {
        let is_named = !path.is_dir()
            && recipe
                .include
                .iter()
                .any(|named| name.ends_with(named.trim_start_matches("./").trim_start_matches('/')));
        (!is_tracked(name) || is_artifact(name)) && !is_named && !is_shipped(name)
    };
    let (folders, files): (Vec<_>, Vec<_>) =
        all().filter(is_doubtful).partition(|(_, path)| path.is_dir() && !path.is_symlink());
    if files.is_empty() {
        return Ok(Vec::new());
    }

    let (outputs, scripts) = Outputs::of_build(&recipe.build, all().filter(|(name, _)| !is_shipped(name)))?;
    let has_template = |name: &Path| {
        TEMPLATE_EXTENSIONS.iter().any(|extension| listing.files.contains_key(&name.with_added_extension(extension)))
    };
    let mut suspects = names_where(&files, |(name, _)| has_template(name) || outputs.has_file(name));
    let holds_tracked: HashSet<_> = listing.tracked.iter().flat_map(|name| name.ancestors()).collect();
    suspects.extend(names_where(&folders, |(name, _)| !holds_tracked.contains(name) && outputs.has_folder(name)));

    let files: Vec<_> = files.into_iter().filter(|(name, _)| !is_in_included(name)).collect();
    let compiled = names_where(&files, |(_, path)| is_compiled(path));
    let scripts_at = scripts.into_iter().map(modified).max();
    let is_product = |(name, path): &&Entry| {
        let is_sign = SIGNS_OF_A_BUILD.iter().any(|sign| name.ends_with(sign));
        let is_built = is_artifact(name) && (suspects.contains(name) || Some(modified(path)) > scripts_at);
        !is_tracked(name) && (is_sign || compiled.contains(name) || is_built)
    };
    if let Some(built_at) = files.iter().filter(is_product).map(|(_, path)| modified(path)).max() {
        // What a build wrote is newer than its scripts, and not newer than its last product.
        let others = files.iter().filter(|(name, _)| !compiled.contains(name) && !suspects.contains(name));
        let by_age: BTreeSet<_> = others.map(|(name, path)| (modified(path), *name)).collect();
        let newest = by_age.into_iter().rev().filter(|(time, _)| Some(*time) > scripts_at && *time <= built_at);
        suspects.extend(newest.take(NEWEST_FILES).map(|(_, name)| name));
        suspects.extend(names_where(&files, |(_, path)| says_generated(path)));
    } else {
        let by_age: BTreeSet<_> = suspects.iter().map(|name| (modified(&listing.files[*name]), *name)).collect();
        suspects = by_age.into_iter().rev().take(MOST_WITHOUT_A_PRODUCT).map(|(_, name)| name).collect();
    }

    let mut bytes = 0;
    let fits = |name: &String| {
        bytes += name.len() + 3;
        bytes <= MOST_BYTES
    };
    let names = suspects.iter().chain(compiled.difference(&suspects)).map(|name| escape_path(name));
    Ok(names.take_while(fits).collect())
}

fn names_where<'a>(files: &[Entry<'a>], holds: impl Fn(&Entry) -> bool) -> BTreeSet<&'a Path> {
    files.iter().filter(|entry| holds(entry)).map(|(name, _)| *name).collect()
}

fn is_shipped(name: &Path) -> bool {
    name.extension().is_some_and(|extension| ["in", "am", "lock"].map(OsStr::new).contains(&extension))
        || AUTOTOOLS_FILES.iter().chain(&LOCK_FILES).chain([&FILE_NAME]).any(|shipped| name.ends_with(shipped))
}

fn says_generated(path: &Path) -> bool {
    let head = head(path).to_lowercase();
    ["generated by", "generated from", "automatically generated", "auto-generated", "do not edit"]
        .iter()
        .any(|sign| head.contains(sign))
}

pub(super) fn head(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into()
}

fn modified(path: &Path) -> SystemTime {
    path.symlink_metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
}
