//! Makes the `.git` that a build sees.
//!
//! It is a new repository, into which only objects, refs and the index's list of files are copied. The user's own has
//! settings, hooks and reflogs, and a CI job keeps its token there.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use samebits_model::recipe::FILE_NAME;
use walkdir::WalkDir;

use super::Files;
use super::checkout::Checkout;
use super::git::{git, resolve};
use super::history::History;

const LFS_POINTER: &[u8] = b"version https://git-lfs.github.com/spec/v1\n";
const LARGEST_LFS_POINTER: u64 = 1024;
const DEFAULT_SHORT_HASH: usize = 7;

/// Returns what to add to the checkout's files, or to put in their place. All of it lies in `scratch`, a new folder.
pub fn copy(checkout: &Checkout, recipe_folder: &Path, scratch: &Path) -> Result<Files> {
    let (folder, copy) = (&checkout.folder, scratch.join(".git"));
    let head = resolve(folder, "HEAD").ok();
    create(folder, &copy, head.as_deref())?;
    // A recipe that is not committed yet must not make the checkout dirty.
    if recipe_folder.starts_with(folder) {
        fs::write(copy.join("info/exclude"), format!("{FILE_NAME}\n"))?;
    }

    let History { objects, shallow, refs } = History::of(folder, head.as_deref())?;
    git(folder, &["pack-objects", "--quiet", "--threads=1", "--delta-base-offset", "--non-empty"])
        .arg(copy.join("objects/pack/pack"))
        .bytes_for(&objects)?;
    fs::write(copy.join("packed-refs"), refs)?;
    if !shallow.is_empty() {
        fs::write(copy.join("shallow"), shallow.iter().map(|commit| format!("{commit}\n")).collect::<String>())?;
    }
    let mut files = fetch_lfs_files(folder, scratch)?;
    write_index(checkout, &copy, files.keys())?;
    for entry in WalkDir::new(&copy) {
        let path = entry?.into_path();
        files.insert(path.strip_prefix(scratch)?.into(), path);
    }
    Ok(files)
}

fn create(folder: &Path, copy: &Path, head: Option<&str>) -> Result<()> {
    for part in ["info", "objects/info", "objects/pack", "refs/heads", "refs/tags"] {
        fs::create_dir_all(copy.join(part))?;
    }
    let branch = git(folder, &["symbolic-ref", "--quiet", "HEAD"]).bytes_for(&[]);
    let detached = || format!("{}\n", head.unwrap_or_default()).into_bytes();
    fs::write(copy.join("HEAD"), branch.map_or_else(|_| detached(), |branch| [b"ref: ", &branch[..]].concat()))?;

    let is_sha256 = git(folder, &["rev-parse", "--show-object-format"]).text()? == "sha256";
    let mut config = format!("[core]\n\trepositoryformatversion = {}\n\tbare = false\n", u8::from(is_sha256));
    // Short hashes grow with the number of objects, and the copy has fewer.
    let short_hash = git(folder, &["rev-parse", "--short", "HEAD"]).text().unwrap_or_default();
    if short_hash.len() > DEFAULT_SHORT_HASH {
        config += &format!("\tabbrev = {}\n", short_hash.len());
    }
    config += "[submodule]\n\tactive = .\n";
    if is_sha256 {
        config += "[extensions]\n\tobjectformat = sha256\n";
    }
    Ok(fs::write(copy.join("config"), config)?)
}

/// With the user's filters and line endings, or in a sparse checkout, a file can be clean and yet not be what the
/// repository has. The copy lacks those settings, so it is told to assume that such a file is unchanged.
fn write_index<'a>(checkout: &Checkout, copy: &Path, fetched: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
    let in_copy =
        |arguments: &[&str]| git(&checkout.folder, arguments).in_copy(copy).env("GIT_WORK_TREE", &checkout.folder);
    in_copy(&["update-index", "--index-version", "2", "-z", "--index-info"]).bytes_for(&checkout.index)?;
    in_copy(&["update-index", "-q", "--unmerged", "--ignore-submodules", "--refresh"]).run()?;

    let list_modified = ["ls-files", "-z", "--modified"];
    let really_modified = BTreeSet::from_iter(git(&checkout.folder, &list_modified).paths()?);
    let mut seem_modified = BTreeSet::from_iter(in_copy(&list_modified).paths()?);
    seem_modified.extend(fetched.cloned());
    let clean =
        seem_modified.difference(&really_modified).flat_map(|path| [path.as_os_str().as_bytes(), b"\0"].concat());
    in_copy(&["update-index", "-z", "--assume-unchanged", "--stdin"]).bytes_for(&Vec::from_iter(clean)).map(drop)
}

/// The contents of the LFS files that are still pointers in the checkout, as they are in many CI jobs.
fn fetch_lfs_files(folder: &Path, scratch: &Path) -> Result<Files> {
    let mut fetched = Files::new();
    for name in git(folder, &["ls-files", "-z", ":(attr:filter=lfs)"]).paths()? {
        let (path, mut pointer) = (folder.join(&name), Vec::new());
        let Some(metadata) = path.symlink_metadata().ok().filter(|found| found.is_file()) else { continue };
        File::open(&path)?.take(LARGEST_LFS_POINTER).read_to_end(&mut pointer)?;
        if !pointer.starts_with(LFS_POINTER) {
            continue;
        }
        let cannot_fetch = || format!("{} is a Git LFS pointer, and git-lfs cannot fetch its contents", path.display());
        let smudge = git(folder, &["lfs", "smudge", "--"]).arg(&name).env("GIT_LFS_SKIP_SMUDGE", "0");
        let contents = smudge.bytes_for(&pointer).with_context(cannot_fetch)?;
        ensure!(contents != pointer, cannot_fetch());
        let file = scratch.join(format!("lfs-{}", fetched.len()));
        fs::write(&file, contents)?;
        fs::set_permissions(&file, metadata.permissions())?;
        fetched.insert(name, file);
    }
    Ok(fetched)
}
