//! Chooses the part of a repository's history that a build can be expected to ask about.
//!
//! That is the latest commits with their trees, and further commits back to the tag that `git describe` would name.
//! The files of older commits go along only while they are small.

use std::collections::{BTreeSet, HashSet};
use std::path::Path;

use anyhow::Result;
use samebits_model::limits::MIB;

use super::git::{git, resolve};
use crate::terminal::progress;

const RECENT_COMMITS: usize = 1000;
const MOST_COMMITS: usize = 20_000;
const OLD_FILES_BYTES: u64 = 16 * MIB;
/// How build tools call `git describe`. The last two are for repositories that also tag other things than versions.
const DESCRIBE_OPTIONS: [&[&str]; 5] = [
    &[],
    &["--tags"],
    &["--tags", "--first-parent"],
    &["--tags", "--match", "*[0-9]*"],
    &["--tags", "--match", "v[0-9]*"],
];

#[derive(Default)]
pub struct History {
    /// For `git pack-objects`, one in each line.
    pub objects: Vec<u8>,
    /// The commits whose parents are left out.
    pub shallow: BTreeSet<String>,
    /// The branches and tags within it, as the lines of `packed-refs`.
    pub refs: Vec<u8>,
}

impl History {
    /// `head` is `None` before the first commit.
    pub fn of(folder: &Path, head: Option<&str>) -> Result<Self> {
        let mut history = Self::default();
        history.add_objects(folder, &["--single-worktree", "--indexed-objects"], &Vec::from_iter(head))?;
        let Some(head) = head else { return Ok(history) };

        // In this order, no commit comes before one of its children.
        let listed = git(folder, &["rev-list", "--date-order", "--parents", head, "--"]).text()?;
        let commits: Vec<_> = listed.lines().map(|line| line.split_once(' ').unwrap_or((line, ""))).collect();
        let needed = if commits.len() > RECENT_COMMITS { needed_by_describe(folder)? } else { Vec::new() };
        let last_of = |needed: &HashSet<String>| commits.iter().rposition(|(commit, _)| needed.contains(*commit));
        let (near, far): (Vec<_>, Vec<_>) = needed.iter().filter_map(last_of).partition(|last| *last < MOST_COMMITS);
        if !far.is_empty() {
            progress(format_args!(
                "a tag that `git describe` could name is over {MOST_COMMITS} commits back, and is left out"
            ));
        }
        let last_needed = near.into_iter().max();
        let (kept, older) =
            commits.split_at(last_needed.map_or(0, |last| last + 1).max(RECENT_COMMITS).min(commits.len()));

        // A shallow commit loses all its parents, so those of the kept commits go along, and are the shallow ones.
        let parents: HashSet<_> = kept.iter().flat_map(|(_, parents)| parents.split_whitespace()).collect();
        let edge = older.iter().map(|(commit, _)| *commit).filter(|commit| parents.contains(commit));
        history.shallow.extend(edge.map(String::from));
        let all: Vec<_> =
            kept.iter().map(|(commit, _)| commit.to_string()).chain(history.shallow.iter().cloned()).collect();
        let was_shallow = git(folder, &["rev-parse", "--is-shallow-repository"]).text()? == "true";
        let roots = kept.iter().filter(|(_, parents)| was_shallow && parents.is_empty());
        history.shallow.extend(roots.map(|(commit, _)| commit.to_string()));

        // `git log -- FILE` compares the trees of each recent commit with those of its parents.
        let recent =
            kept.iter().take(RECENT_COMMITS).flat_map(|(commit, parents)| parents.split_whitespace().chain([*commit]));
        let recent = Vec::from_iter(BTreeSet::from_iter(recent));
        let old_files: &[_] = if has_small_files(folder, &recent, head)? { &[] } else { &["--filter=blob:none"] };
        history.add_objects(folder, old_files, &recent)?;
        history.objects.extend(all.iter().flat_map(|commit| format!("{commit}\n").into_bytes()));
        history.add_refs(folder, &all.iter().map(String::as_str).collect())?;
        Ok(history)
    }

    fn add_objects(&mut self, folder: &Path, options: &[&str], commits: &[&str]) -> Result<()> {
        self.objects.extend(list_objects(folder, options, commits)?);
        Ok(())
    }

    fn add_refs(&mut self, folder: &Path, commits: &HashSet<&str>) -> Result<()> {
        let format = "--format=%(objectname) %(*objectname) %(if)%(symref)%(then)%(else)%(refname)%(end)";
        let listed = git(folder, &["for-each-ref", format, "refs/heads", "refs/remotes", "refs/tags"]).bytes_for(&[])?;
        for line in listed.split(|byte| *byte == b'\n') {
            let [object, tagged, name @ [_, ..]] = line.splitn(3, |byte| *byte == b' ').collect::<Vec<_>>()[..] else {
                continue;
            };
            if [object, tagged].iter().any(|id| str::from_utf8(id).is_ok_and(|id| commits.contains(id))) {
                self.refs.extend([object, b" ", name, b"\n"].concat());
                self.objects.extend([object, b"\n"].concat());
            }
        }
        Ok(())
    }
}

/// For each tag that could be named, the commits since it and those just before them.
fn needed_by_describe(folder: &Path) -> Result<Vec<HashSet<String>>> {
    let mut tags = BTreeSet::new();
    for options in DESCRIBE_OPTIONS {
        if let Ok(name) = git(folder, &[&["describe", "--abbrev=0"], options].concat()).text() {
            tags.extend(resolve(folder, &format!("refs/tags/{name}")));
        }
    }
    let mut needed = Vec::new();
    for tag in tags {
        let since = git(folder, &["rev-list", "--boundary", &format!("{tag}..HEAD"), "--"]).text()?;
        needed.push(since.lines().map(|commit| commit.trim_start_matches('-').to_owned()).chain([tag]).collect());
    }
    Ok(needed)
}

fn has_small_files(folder: &Path, recent: &[&str], head: &str) -> Result<bool> {
    let size = |commits: &[&str]| -> Result<u64> {
        Ok(String::from_utf8_lossy(&list_objects(folder, &["--disk-usage"], commits)?).trim().parse()?)
    };
    Ok(size(recent)?.saturating_sub(size(&[head])?) <= OLD_FILES_BYTES)
}

/// A partial clone lacks some objects, and must not go and fetch them.
fn list_objects(folder: &Path, options: &[&str], commits: &[&str]) -> Result<Vec<u8>> {
    let arguments = [&["rev-list", "--objects", "--no-walk", "--missing=allow-any"], options, &["--stdin"]].concat();
    git(folder, &arguments).bytes_for(commits.join("\n").as_bytes())
}
