//! The recipe for a crate.

use chrono::{DateTime, NaiveDate, Utc};
use samebits_model::package::{CrateFacts, Release};
use samebits_model::recipe::{INPUTS_FOLDER, Recipe};

use crate::{Candidate, Candidates, script, word};

/// Rust 1.1, since when there has been a release every six weeks.
const SECOND_RELEASE: NaiveDate = NaiveDate::from_ymd_opt(2015, 6, 25).expect("the date exists");
const DAYS_BETWEEN_RELEASES: i64 = 42;

pub fn candidates(recipe: &Recipe, release: &Release, facts: &CrateFacts) -> Candidates {
    let file = &release.file.name;
    let folder = file.trim_end_matches(".crate");
    let lockfile = format!("~/{INPUTS_FOLDER}/{}/Cargo.lock", word(folder));
    let packaged = format!("\"$TMPDIR\"/package/{}", word(file));

    let mut setup = vec![
        "# From outside the source, cargo obeys none of its settings, and so runs none of its code.".into(),
        "source=$PWD; cd /".into(),
    ];
    let mut package =
        r#"cargo package --no-verify --allow-dirty --manifest-path "$source/Cargo.toml" --target-dir "$TMPDIR""#
            .to_owned();
    if facts.has_lockfile {
        setup.extend([
            r#"root=$(dirname "$(cargo locate-project --workspace --message-format plain --manifest-path "$source/Cargo.toml")")"#.into(),
            format!(r#"cp {lockfile} "$root/Cargo.lock""#),
        ]);
    } else {
        // A cargo that lacks this option leaves the file out by itself.
        package += " $(cargo package --help | grep -om1 -e --exclude-lockfile)";
    }

    let mut prepare = [setup.clone(), vec![package.clone()]].concat();
    if facts.has_lockfile && facts.has_sibling_dependencies {
        prepare.extend([
            "# Offline, cargo prefers the versions that it has downloaded.".into(),
            format!(r#"tar -xzf {packaged} -C "$TMPDIR" && cp {lockfile} "$TMPDIR"/{}"#, word(folder)),
            format!(r#"cargo fetch --manifest-path "$TMPDIR"/{}/Cargo.toml"#, word(folder)),
            "rm -rf ~/.cargo/registry/src".into(),
        ]);
    }
    let mut build = setup;
    if facts.has_lockfile {
        build.extend([
            "# The lock file must not make the checkout dirty.".into(),
            r#"git -C "$root" update-index --assume-unchanged Cargo.lock 2>/dev/null || true"#.into(),
            "mkdir -p ~/.config/git && echo Cargo.lock >~/.config/git/ignore".into(),
        ]);
    }
    if facts.is_dirty {
        build.extend([
            "# The published crate says that its checkout was dirty, so ours must say so too.".into(),
            r#"git -C "$source" rm --quiet --cached Cargo.toml || true"#.into(),
        ]);
    }
    build.extend([
        format!("{package} --offline"),
        format!(r#"mkdir -p "$source/dist" && mv {packaged} "$source/dist""#),
    ]);

    let mut recipe = Recipe { prepare: Some(script(prepare)), build: script(build), ..recipe.clone() };
    if let Some(against) = recipe.against.as_mut().filter(|_| facts.has_lockfile) {
        against.inputs = vec![format!("{folder}/Cargo.lock")];
    }
    Candidates { all: vec![Candidate { name: "cargo package", recipe }], hints: hints(release, facts) }
}

fn hints(release: &Release, facts: &CrateFacts) -> Vec<String> {
    let mut hints = Vec::new();
    if facts.is_dirty {
        hints.push("The crate says that it was packaged with changes that were not committed.".into());
    }
    if facts.commit.is_none() {
        hints.push("The crate does not say which commit it was packaged from; --rev gives another.".into());
    }
    let cargo = "Each cargo writes Cargo.toml in its own way, 1.88 changed the compressor, and 1.93 the times.";
    hints.push(match release.uploaded_at.map(current_rust) {
        Some(minor) => {
            format!("{cargo} Rust 1.{minor} was current at the upload; to package with it, add --image rust:1.{minor}.")
        }
        None => format!("{cargo} To package with the publisher's, add an option such as --image rust:1.87."),
    });
    hints
}

fn current_rust(at: DateTime<Utc>) -> i64 {
    1 + (at.date_naive() - SECOND_RELEASE).num_days().max(0) / DAYS_BETWEEN_RELEASES
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_is_current_from_its_day_on() {
        let on = |day: &str| current_rust(format!("{day}T12:00:00Z").parse().unwrap());
        assert_eq!([on("2025-06-25"), on("2025-06-26"), on("2026-01-22")], [87, 88, 93]);
    }
}
