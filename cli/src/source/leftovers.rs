//! Guesses which files of a folder an earlier build has left there.
//!
//! A guess only says what to try: a run removes these files, and counts as generated those that the build makes again.
//! A wrong guess costs a build, and a missed file can hide a fault.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::LazyLock;
use std::time::SystemTime;

use anyhow::Result;
use regex_lite::Regex;
use samebits_model::artifact::ArtifactGlobs;
use samebits_model::limits;
use samebits_model::recipe::{FILE_NAME, Recipe};
use samebits_model::text::escape;
use samebits_worker::is_compiled;

use super::Listing;

/// The list travels in the recipe.
const MOST_BYTES: usize = 256 * 1024;
const NEWEST_FILES: usize = 4;
const HEAD_BYTES: u64 = 400;

const SCRIPT_NAMES: [&str; 7] =
    ["Makefile", "makefile", "GNUmakefile", "CMakeLists.txt", "meson.build", "build.rs", "package.json"];
const SCRIPT_EXTENSIONS: [&str; 8] = ["mk", "mak", "sh", "bash", "py", "pl", "rb", "cmake"];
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

/// Each captures the part of a line that names what is written, or whose existence is tested.
static OUTPUTS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"(?m)^([^\s#:=][^#:=\n]*)&?::?(?:[^=\n][^\n]*)?(?:\\\n[^\n]*)*(?:\n\t|;)",
        r"(?:^|[^>=-])>\s*([^\s>&=]\S*)",
        r"(?:\s-o|\btee|--output|\bOUTPUT|\boutput\s*:)[\s=]+(\S+)",
        r"(?:\[|\btest)\s+(?:!\s+)?-[defrs]\s+(\S+)",
        r"(?m)^(.*(?:exists?\b|EXISTS|is_?file|is_?dir|write_text|write_bytes|fs::write|File::create|file\(WRITE|,\s*.wb?.\s*[,)]).*)$",
        r"(?m)^\s*ifn?eq.*\$\(wildcard\s+([^)]*)",
    ];
    patterns.iter().map(|pattern| Regex::new(pattern).expect("the patterns are valid")).collect()
});
static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?m)^\s*(?:set\(|export\s+)?(\w+)\s*(?:[:+?]?=|\s)((?:.*\\\n)*.*)$").expect("the pattern is valid")
});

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

    // Included folders can be huge, and few of their scripts ever run.
    let may_run = |name: &Path| !is_in_included(name) || name.ends_with("Makefile");
    let scripts: Vec<_> =
        all().filter(|(name, path)| may_run(name) && !is_shipped(name) && is_script(name, path)).collect();
    let mut outputs = Outputs::default();
    outputs.read(&recipe.build);
    for (_, path) in &scripts {
        outputs.read(&String::from_utf8_lossy(&fs::read(path)?));
    }
    let has_template = |name: &Path| {
        TEMPLATE_EXTENSIONS.iter().any(|extension| listing.files.contains_key(&name.with_added_extension(extension)))
    };
    let stems = count_stems(all().map(|(name, _)| name));
    let mut suspects = names_where(&files, |(name, _)| has_template(name) || outputs.names(name, &stems));
    let holds_tracked: HashSet<_> = listing.tracked.iter().flat_map(|name| name.ancestors()).collect();
    suspects.extend(names_where(&folders, |(name, _)| !holds_tracked.contains(name) && outputs.makes_folder(name)));

    let files: Vec<_> = files.into_iter().filter(|(name, _)| !is_in_included(name)).collect();
    let compiled = names_where(&files, |(_, path)| path.is_file() && is_compiled(path).unwrap_or(false));
    let is_product = |(name, _): &&Entry| {
        let is_sign = SIGNS_OF_A_BUILD.iter().any(|sign| name.ends_with(sign));
        !is_tracked(name) && (is_sign || compiled.contains(name) || (is_artifact(name) && suspects.contains(name)))
    };
    if let Some(built_at) = files.iter().filter(is_product).map(|(_, path)| modified(path)).max() {
        // What a build wrote is newer than its scripts, and not newer than its last product.
        let scripts_at = scripts.iter().map(|(_, path)| modified(path)).max();
        let others = files.iter().filter(|(name, _)| !compiled.contains(name) && !suspects.contains(name));
        let by_age: BTreeSet<_> = others.map(|(name, path)| (modified(path), *name)).collect();
        let newest = by_age.into_iter().rev().filter(|(time, _)| Some(*time) > scripts_at && *time <= built_at);
        suspects.extend(newest.take(NEWEST_FILES).map(|(_, name)| name));
        suspects.extend(names_where(&files, |(_, path)| says_generated(path)));
    }

    let mut bytes = 0;
    let fits = |name: &String| {
        bytes += name.len() + 3;
        bytes <= MOST_BYTES
    };
    let names = suspects.iter().chain(compiled.difference(&suspects)).map(|name| escape(name.as_os_str().as_bytes()));
    Ok(names.take_while(fits).collect())
}

fn names_where<'a>(files: &[Entry<'a>], holds: impl Fn(&Entry) -> bool) -> BTreeSet<&'a Path> {
    files.iter().filter(|entry| holds(entry)).map(|(name, _)| *name).collect()
}

/// The last parts of the paths that scripts write to.
#[derive(Default)]
struct Outputs {
    names: HashSet<String>,
    /// Of the targets of pattern rules, such as `.h` for `%.h`.
    suffixes: HashSet<String>,
    /// Some script makes folders.
    has_mkdir: bool,
}

impl Outputs {
    fn read(&mut self, script: &str) {
        self.has_mkdir |= script.contains("mkdir") || script.contains("makedirs");
        let mut values: HashMap<_, Vec<_>> = HashMap::new();
        for assignment in ASSIGNMENT.captures_iter(script) {
            let (_, [name, value]) = assignment.extract();
            values.entry(name).or_default().push(value);
        }
        let captured = OUTPUTS.iter().flat_map(|pattern| pattern.captures_iter(script));
        let mut pending: Vec<_> = captured.map(|found| found.extract::<1>().1[0]).collect();
        while let Some(text) = pending.pop() {
            for path in text.split(|c: char| !c.is_alphanumeric() && !"._-+%/".contains(c)) {
                let word = path.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
                pending.extend(values.remove(word).unwrap_or_default());
                match word.split_once('%') {
                    Some((_, suffix)) if !suffix.is_empty() => self.suffixes.insert(suffix.into()),
                    _ => self.names.insert(word.into()),
                };
            }
        }
    }

    fn makes_folder(&self, path: &Path) -> bool {
        self.has_mkdir && path.file_name().and_then(OsStr::to_str).is_some_and(|name| self.names.contains(name))
    }

    /// A pattern rule makes a file only from another with the same stem.
    fn names(&self, path: &Path, stems: &HashMap<&OsStr, usize>) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let has_sibling = path.file_prefix().is_some_and(|stem| stems.get(stem) > Some(&1));
        self.names.contains(&*name) || (has_sibling && self.suffixes.iter().any(|suffix| name.ends_with(suffix)))
    }
}

fn count_stems<'a>(names: impl Iterator<Item = &'a Path>) -> HashMap<&'a OsStr, usize> {
    let mut stems = HashMap::new();
    names.filter_map(Path::file_prefix).for_each(|stem| *stems.entry(stem).or_default() += 1);
    stems
}

fn is_shipped(name: &Path) -> bool {
    name.extension().is_some_and(|extension| extension == "in" || extension == "am")
        || AUTOTOOLS_FILES.iter().chain([&FILE_NAME]).any(|shipped| name.ends_with(shipped))
}

fn is_script(name: &Path, path: &Path) -> bool {
    let is_small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= limits::SCRIPT_BYTES);
    is_small
        && match name.extension() {
            _ if SCRIPT_NAMES.iter().any(|script| name.ends_with(script)) => true,
            Some(extension) => SCRIPT_EXTENSIONS.iter().any(|script| extension == *script),
            None => head(path).starts_with("#!"),
        }
}

fn says_generated(path: &Path) -> bool {
    let head = head(path).to_lowercase();
    ["generated by", "generated from", "automatically generated", "auto-generated", "do not edit"]
        .iter()
        .any(|sign| head.contains(sign))
}

fn head(path: &Path) -> String {
    let mut bytes = Vec::new();
    if path.is_file() {
        let _ = File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut bytes));
    }
    String::from_utf8_lossy(&bytes).into()
}

fn modified(path: &Path) -> SystemTime {
    path.symlink_metadata().and_then(|file| file.modified()).unwrap_or(SystemTime::UNIX_EPOCH)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scripts_name_what_they_write_and_not_what_they_read() {
        let files = ["gen/version.h", "main.c", "version.txt"].map(Path::new);
        for script in [
            "app: main.c version.h\n\tcc main.c\nversion.h:\n\t./stamp",
            "STAMP := gen/version.h\n$(STAMP): main.c\n\t./stamp $@",
            "%.h: %.txt\n\t./stamp $< $@",
            "out=version.h\n[ -f \"$out\" ] || ./stamp\ncc main.c",
            "cat main.c | ./stamp >gen/version.h",
            "if not os.path.exists('version.h'):\n    stamp('main.c')",
            "set(STAMP ${CMAKE_SOURCE_DIR}/version.h)\nadd_custom_command(OUTPUT ${STAMP} DEPENDS main.c)",
        ] {
            let mut outputs = Outputs::default();
            outputs.read(script);
            let named = files.map(|file| outputs.names(file, &count_stems(files.into_iter())));
            assert_eq!(named, [true, false, false], "{script}");
        }
    }
}
