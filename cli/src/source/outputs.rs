//! Reads from a build's scripts which files they may write. This is a guess from their text, and runs nothing.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs;
use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex_lite::Regex;
use samebits_model::limits;

use super::leftovers::head;

const SCRIPT_EXTENSIONS: [&str; 11] = ["mk", "mak", "sh", "bash", "py", "pl", "rb", "js", "mjs", "cjs", "cmake"];
/// A tool, and a script that it runs without being told.
const DEFAULT_SCRIPTS: [(&str, &str); 9] = [
    ("make", "Makefile"),
    ("make", "makefile"),
    ("make", "GNUmakefile"),
    ("cmake", "CMakeLists.txt"),
    ("meson", "meson.build"),
    ("cargo", "build.rs"),
    ("npm", "package.json"),
    ("pip", "setup.py"),
    ("build", "setup.py"),
];

/// Each captures the part of a line that names what is written, or whose existence is tested.
static OUTPUTS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let patterns = [
        r"(?m)^([^\s#:=][^#:=\n]*)&?::?(?:[^=\n][^\n]*)?(?:\\\n[^\n]*)*(?:\n\t|;)",
        r"(?:^|[^>=-])>\s*([^\s>&=]\S*)",
        r"(?:\s-o|\btee|--output|\bOUTPUT|\boutput\s*:|\(WRITE|\bNOT EXISTS)[\s=]+(\S+)",
        r"(?:\[|\btest)\s+(?:!\s+)?-[defs]\s+(\S+)",
        r"(?:exists|existsSync|exist\?|isfile|isdir|fs::write|File::create|writeFileSync)\(([^,)\n]+)",
        r"([^\s(]+)\)*\.(?:exists|is_file|is_dir|write_text|write_bytes)\(",
        r"open\(([^\n]+?),\s*(?:mode=)?.[wx]b?.\s*[,)]",
        r"(?m)^\s*ifn?eq.*\$\(wildcard\s+([^)]*)",
    ];
    patterns.iter().map(|pattern| Regex::new(pattern).expect("the patterns are valid")).collect()
});
static PATTERN_RULE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^[^\s:]*%([\w.]+)[^:\n]*:\s*\S*%([\w.]*)").expect("the pattern is valid"));
static ASSIGNMENTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    [r"(?m)^\s*(?:export\s+|let\s+)?(\w+)\s*[:+?]?=((?:.*\\\n)*.*)$", r"(?m)^\s*set\((\w+)\s([^)]*)"]
        .map(|pattern| Regex::new(pattern).expect("the patterns are valid"))
});

/// Files are known by the last part of their path.
#[derive(Default)]
pub struct Outputs {
    names: HashSet<OsString>,
    /// The suffixes of each pattern rule, such as `.h` and `.txt` for `%.h: %.txt`.
    pattern_rules: HashSet<(String, String)>,
    source_names: HashSet<OsString>,
    makes_folders: bool,
}

impl Outputs {
    /// Follows the scripts that `command` leads to, among these names and their files. Also returns those scripts.
    pub fn of_build<'a>(
        command: &str,
        files: impl Iterator<Item = (&'a Path, &'a Path)>,
    ) -> Result<(Self, Vec<&'a Path>)> {
        let (mut outputs, mut unread) = (Self::default(), HashMap::<&OsStr, Vec<&Path>>::new());
        for (name, path) in files {
            outputs.source_names.extend(name.file_name().map(OsString::from));
            unread.entry(name.file_name().unwrap_or_default()).or_default().push(path);
        }
        let (mut pending, mut scripts) = (vec![command.to_owned()], Vec::new());
        while let Some(script) = pending.pop() {
            outputs.read(&script);
            let names: HashSet<_> = last_parts(&script).collect();
            let by_default = DEFAULT_SCRIPTS.iter().filter(|(tool, _)| names.contains(tool)).map(|(_, script)| *script);
            for name in names.iter().copied().chain(by_default) {
                for path in unread.remove(OsStr::new(name)).into_iter().flatten().filter(|path| is_script(path)) {
                    pending.push(String::from_utf8_lossy(&fs::read(path)?).into());
                    scripts.push(path);
                }
            }
        }
        Ok((outputs, scripts))
    }

    pub fn has_file(&self, path: &Path) -> bool {
        let name = path.file_name().unwrap_or_default();
        let is_made_by = |(target, prerequisite): &(String, String)| {
            let stem = name.to_str().and_then(|name| name.strip_suffix(target));
            stem.is_some_and(|stem| self.source_names.contains(OsStr::new(&format!("{stem}{prerequisite}"))))
        };
        self.names.contains(name) || self.pattern_rules.iter().any(is_made_by)
    }

    pub fn has_folder(&self, path: &Path) -> bool {
        self.makes_folders && path.file_name().is_some_and(|name| self.names.contains(name))
    }

    fn read(&mut self, script: &str) {
        self.makes_folders |= script.contains("mkdir") || script.contains("makedirs");
        let rules = PATTERN_RULE.captures_iter(script).map(|rule| (rule[1].to_owned(), rule[2].to_owned()));
        self.pattern_rules.extend(rules);
        let mut values: HashMap<_, Vec<_>> = HashMap::new();
        for assignment in ASSIGNMENTS.iter().flat_map(|pattern| pattern.captures_iter(script)) {
            let (_, [name, value]) = assignment.extract();
            values.entry(name).or_default().push(value);
        }
        let captured = OUTPUTS.iter().flat_map(|pattern| pattern.captures_iter(script));
        let mut pending: Vec<_> = captured.map(|found| found.extract::<1>().1[0]).collect();
        while let Some(text) = pending.pop() {
            for word in last_parts(text) {
                pending.extend(values.remove(word).unwrap_or_default());
                self.names.insert(word.into());
            }
        }
    }
}

/// Of all that looks like a path or a word.
fn last_parts(text: &str) -> impl Iterator<Item = &str> {
    let paths = text.split(|c: char| !c.is_alphanumeric() && !"._-+%/".contains(c));
    paths.filter_map(|path| path.trim_end_matches('/').rsplit('/').next()).filter(|name| !name.is_empty())
}

fn is_script(path: &Path) -> bool {
    let is_small = path.metadata().is_ok_and(|file| file.is_file() && file.len() <= limits::SCRIPT_BYTES);
    is_small
        && match path.extension() {
            _ if DEFAULT_SCRIPTS.iter().any(|(_, script)| path.ends_with(script)) => true,
            Some(extension) => SCRIPT_EXTENSIONS.iter().any(|script| extension == *script),
            None => head(path).starts_with("#!"),
        }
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
            "if not os.path.exists('version.h'): stamp('main.c')",
            "if (!fs.existsSync('version.h')) stamp('main.c')",
            "if not Path('gen/version.h').is_file(): stamp('main.c')",
            "set(STAMP ${CMAKE_SOURCE_DIR}/version.h)\nadd_custom_command(OUTPUT ${STAMP} DEPENDS main.c)",
        ] {
            let (outputs, _) = Outputs::of_build(script, files.into_iter().map(|file| (file, file))).unwrap();
            assert_eq!(files.map(|file| outputs.has_file(file)), [true, false, false], "{script}");
        }
    }
}
