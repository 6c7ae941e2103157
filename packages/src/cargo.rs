//! The recipe for a crate.

use chrono::{DateTime, NaiveDate, Utc};
use samebits_model::package::{CrateFacts, Release};
use samebits_model::recipe::{INPUTS_FOLDER, Recipe};

use crate::{Candidate, Candidates, script, word};

/// Rust 1.1, since when there has been a release every six weeks.
const SECOND_RELEASE: NaiveDate = NaiveDate::from_ymd_opt(2015, 6, 25).expect("the date exists");
const DAYS_BETWEEN_RELEASES: i64 = 42;

const PACKAGE: &str =
    r#"cargo package --no-verify --allow-dirty --manifest-path "$source/Cargo.toml" --target-dir "$TMPDIR""#;

/// The lines of a lock file that choose versions.
const LOCK_LINES: &str = r#"\[\[package]]|(name|version|source|checksum) = [^ ]+|dependencies = \[| "[^"]*",|]"#;

/// The lock file that cargo starts from.
#[derive(Clone, Copy, PartialEq)]
enum Lockfile {
    /// The crate has none.
    Excluded,
    Published,
    /// In a workspace, cargo first adapts the lock file to the other members, which can move its versions.
    Own,
}

pub fn candidates(recipe: &Recipe, release: &Release, facts: &CrateFacts) -> Candidates {
    let tries = match (facts.has_lockfile, facts.has_sibling_dependencies) {
        (false, _) => &[("without a Cargo.lock", Lockfile::Excluded)][..],
        (true, false) => &[("with the published Cargo.lock", Lockfile::Published)],
        (true, true) => {
            &[("with the published Cargo.lock", Lockfile::Published), ("with the repository's", Lockfile::Own)]
        }
    };
    let candidate =
        |&(name, lockfile)| Candidate { name, recipe: with_commands(recipe.clone(), release, facts, lockfile) };
    let hints = [
        (facts.is_dirty, "The crate says that it was packaged with changes that were not committed."),
        (facts.commit.is_none(), "The crate does not say which commit it was packaged from; --rev gives another."),
    ];
    Candidates {
        all: tries.iter().map(candidate).collect(),
        hints: hints.into_iter().filter(|(applies, _)| *applies).map(|(_, hint)| hint.into()).collect(),
        packager_hint: Some(version_hint(release)),
    }
}

fn with_commands(mut recipe: Recipe, release: &Release, facts: &CrateFacts, lockfile: Lockfile) -> Recipe {
    let folder = release.file.name.trim_end_matches(".crate");
    let published = format!("~/{INPUTS_FOLDER}/{}/Cargo.lock", word(folder));
    let unpacked = format!(r#""$TMPDIR"/{}"#, word(folder));
    let packaged = format!(r#""$TMPDIR"/package/{}"#, word(&release.file.name));

    let mut setup = vec![
        "# From outside the source, cargo obeys none of its settings, and so runs none of its code.".into(),
        "source=$PWD; cd /".into(),
    ];
    let mut package = PACKAGE.to_owned();
    if lockfile == Lockfile::Excluded {
        // A cargo that lacks this option leaves the file out by itself.
        package += " $(cargo package --help | grep -om1 -e --exclude-lockfile)";
    } else {
        setup.push(r#"root=$(dirname "$(cargo locate-project --workspace --message-format plain --manifest-path "$source/Cargo.toml")")"#.into());
        recipe.against.iter_mut().for_each(|against| against.inputs = vec![format!("{folder}/Cargo.lock")]);
    }
    if lockfile == Lockfile::Published {
        setup.extend([
            "# cargo keeps a lock file's comments and metadata, so those must not come from the published one.".into(),
            r#"comments=$(grep -s '^#' "$root/Cargo.lock" || true)"#.into(),
            format!(
                r#"{{ echo "$comments"; tr -d '\r' <{published} | grep -Ex '{LOCK_LINES}'; }} >"$root/Cargo.lock""#
            ),
        ]);
    }

    let mut prepare = [setup.clone(), vec![package.clone()]].concat();
    if lockfile != Lockfile::Excluded && facts.has_sibling_dependencies {
        prepare.extend([
            "# Offline, cargo prefers the versions that it has downloaded.".into(),
            format!(r#"tar -xzf {packaged} -C "$TMPDIR" && cp {published} {unpacked}"#),
            format!("cargo fetch --manifest-path {unpacked}/Cargo.toml && rm -rf ~/.cargo/registry/src"),
        ]);
    }
    let mut build = setup;
    if lockfile != Lockfile::Excluded {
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
    Recipe { prepare: Some(script(prepare)), build: script(build), ..recipe }
}

fn version_hint(release: &Release) -> String {
    let advice = match release.uploaded_at.map(current_rust) {
        Some(minor) => format!("Rust 1.{minor} was current at the upload; --image rust:1.{minor} packages with it"),
        None => "An option such as --image rust:1.87 packages with another".into(),
    };
    format!("Only files that cargo writes differ, which another version of cargo may explain. {advice}.")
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
