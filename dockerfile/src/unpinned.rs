//! Names the inputs of a Dockerfile that will be other bytes next month.

use samebits_model::text::{clip, list};

use crate::Dockerfile;
use crate::parse::without_continuations;

/// Programs, their verb, and the mark of an exact version.
const INSTALLERS: [(&[&str], &str, &str); 7] = [
    (&["apt-get", "apt"], "install", "="),
    (&["apk"], "add", "="),
    (&["dnf", "microdnf", "yum"], "install", "."),
    (&["pip", "pip3"], "install", "=="),
    (&["npm"], "install", "@"),
    (&["gem"], "install", ":"),
    (&["go", "cargo"], "install", "@"),
];
const OPTIONS_WITH_VALUE: [&str; 14] = [
    "-o",
    "-t",
    "-r",
    "-c",
    "-f",
    "-i",
    "--target",
    "--prefix",
    "--root",
    "--index-url",
    "--find-links",
    "--requirement",
    "--virtual",
    "--cert",
];
const VERSION_OPTIONS: [&str; 3] = ["--version", "--no-index", "--path"];
const NAMED_PACKAGES: usize = 5;
const NAME_BYTES: usize = 60;

/// Each as words, with its line.
pub fn unpinned(dockerfile: &Dockerfile) -> Vec<(u32, String)> {
    let bases = dockerfile.bases.iter().filter(|base| !base.name.contains('@'));
    let mut found: Vec<_> = bases.map(|base| (base.line, format!("the image {}", base.name))).collect();
    for run in dockerfile.instructions() {
        let text = without_continuations(&dockerfile.text[run.shell_text.clone().unwrap_or_default()]);
        let commands = text.split(['&', ';', '|']).filter_map(shlex::split);
        let mut packages: Vec<_> = commands.flat_map(|words| loose_packages(&words)).collect();
        if packages.len() > NAMED_PACKAGES {
            let more = packages.split_off(NAMED_PACKAGES).len();
            packages.push(format!("{more} more"));
        }
        found.extend((!packages.is_empty()).then(|| (run.line, list(packages))));
    }
    found.sort();
    found
}

fn loose_packages(words: &[String]) -> Vec<String> {
    let installs = |(programs, verb, mark): &(&[&str], &str, &'static str)| {
        let program = words.iter().position(|word| programs.contains(&word.rsplit('/').next().unwrap_or_default()))?;
        Some((program + words[program..].iter().position(|word| word == verb)?, *mark))
    };
    let Some((verb, mark)) = INSTALLERS.iter().find_map(installs) else { return Vec::new() };
    if words.iter().any(|word| VERSION_OPTIONS.contains(&word.as_str())) {
        return Vec::new();
    }
    let is_loose = |before: &str, word: &str| {
        let is_name = !OPTIONS_WITH_VALUE.contains(&before)
            && !word.starts_with(['-', '.', '/', '$'])
            && !word.contains(['>', '<']);
        let is_pinned = word.trim_start_matches('@').contains(mark) && !word.ends_with("@latest");
        (is_name || word.contains(">=")) && !is_pinned && !word.ends_with(".whl")
    };
    let pairs = words[verb..].windows(2).filter(|pair| is_loose(&pair[0], &pair[1]));
    pairs.map(|pair| clip(&pair[1], NAME_BYTES)).collect()
}
