//! Turns a folder on this machine into an upload: a git checkout with its repository, or else the folder's own files.

mod checkout;
mod clone;
pub mod git;
mod history;
pub mod left_out;
mod leftovers;
mod outputs;
mod repository;

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ignore::WalkBuilder;
use samebits_executor::{Packer, is_compiled};
use samebits_model::artifact::ArtifactGlobs;
use samebits_model::digest::Digest;
use samebits_model::recipe::{FILE_NAME, LocalFolder, Recipe, Source};
use samebits_model::task_error::TaskError;
use samebits_sandbox::tree::Scratch;
use walkdir::WalkDir;

use self::checkout::Checkout;
pub use self::clone::clone_at;

/// Each name in the archive, with the file that has its contents.
type Files = BTreeMap<PathBuf, PathBuf>;

/// What of a folder is source.
pub struct Listing {
    /// The top of the checkout, or else the folder itself.
    pub root: PathBuf,
    /// From there to the recipe's folder.
    pub subdir: PathBuf,
    files: Files,
    /// The one at the root first, if there is one, and then those inside it.
    checkouts: Vec<Checkout>,
    included: ArtifactGlobs,
    tracked: HashSet<PathBuf>,
}

impl Listing {
    pub fn of(folder: &Path, include: &[String]) -> Result<Self> {
        let folder = folder.canonicalize().with_context(|| format!("cannot read {}", folder.display()))?;
        let top = checkout::top_of(&folder)?;
        let root = top.clone().unwrap_or_else(|| folder.clone());
        let subdir = folder.strip_prefix(&root)?.to_owned();
        let from_root = |pattern: &String| match pattern.strip_prefix('/') {
            Some(pattern) => pattern.into(),
            None => format!("{}/{pattern}", globset::escape(&subdir.to_string_lossy())),
        };
        let included = ArtifactGlobs::new(&Vec::from_iter(include.iter().map(from_root)))?;
        let mut listing =
            Self { root, subdir, files: Files::new(), checkouts: Vec::new(), included, tracked: HashSet::new() };
        match top {
            Some(top) => listing.add_checkout(&top)?,
            None => listing.add_plain_folder()?,
        }
        if !include.is_empty() {
            listing.add_included()?;
        }
        // A fix may change the recipe, even one that is not committed yet.
        if folder.join(FILE_NAME).is_file() {
            listing.add(&folder.join(FILE_NAME));
        }
        Ok(listing)
    }

    /// `path` is relative to the recipe's folder.
    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(&self.subdir.join(path))
    }

    /// Packs it in `scratch`, and gives the archive to `keep`.
    pub fn upload(mut self, recipe: &Recipe, scratch: &Path, keep: impl Fn(&Path) -> Result<Digest>) -> Result<Source> {
        let own = Scratch::inside(scratch)?;
        let checkout = self.checkouts.first().filter(|checkout| checkout.folder == self.root);
        let folder = LocalFolder {
            committed_at: checkout.and_then(Checkout::committed_at),
            leftovers: leftovers::suspects(&self, recipe)?,
        };
        for (number, checkout) in self.checkouts.iter().enumerate() {
            let made = repository::copy(checkout, &self.root.join(&self.subdir), &own.path().join(number.to_string()))?;
            let prefix = checkout.folder.strip_prefix(&self.root)?;
            self.files.extend(made.into_iter().map(|(name, file)| (prefix.join(name), file)));
        }

        let archive = own.path().join("source.tar.zst");
        let mut packer = Packer::new(File::create(&archive)?)?;
        for (name, path) in &self.files {
            let metadata = path.symlink_metadata().with_context(|| format!("cannot read {}", path.display()))?;
            // A compiled file must look stale, or make would skip the very step that is to be tested.
            let is_oldest = path.starts_with(own.path()) || is_compiled(path);
            let mtime = if is_oldest { 0 } else { metadata.mtime().max(0) as u64 };
            packer.add(name, path, &metadata, mtime).map_err(TaskError::into_anyhow)?;
        }
        packer.finish().map_err(TaskError::into_anyhow)?;
        let subdir = self.subdir.to_str().context("the path of the recipe's folder is not UTF-8")?;
        Ok(Source {
            subdir: (!subdir.is_empty()).then(|| subdir.into()),
            folder: Some(folder),
            ..Source::uploaded(keep(&archive)?)
        })
    }

    fn add_checkout(&mut self, folder: &Path) -> Result<()> {
        let checkout = Checkout::read(folder)?;
        let (paths, submodules) = (checkout.present_files(), checkout.populated_submodules());
        paths.iter().for_each(|path| self.add(path));
        self.tracked.extend(paths.iter().filter_map(|path| path.strip_prefix(&self.root).ok()).map(PathBuf::from));
        self.checkouts.push(checkout);
        submodules.iter().try_for_each(|submodule| self.add_checkout(submodule))
    }

    /// Its own `.gitignore` files apply. So do the rules of a repository around it, unless they ignore the whole folder.
    fn add_plain_folder(&mut self) -> Result<()> {
        let is_ignored = || git::git(&self.root, &["check-ignore", "--quiet", "--"]).arg(&self.root).run().is_ok();
        let has_outer_rules =
            checkout::is_in_repository(&self.root) && (self.root.join(".git").exists() || !is_ignored());
        let walk = WalkBuilder::new(&self.root)
            .standard_filters(false)
            .git_ignore(true)
            .git_global(true)
            .parents(has_outer_rules)
            .git_exclude(has_outer_rules)
            .require_git(has_outer_rules)
            .filter_entry(|entry| {
                let is_in_checkout = entry.depth() > 1 && entry.path().with_file_name(".git").exists();
                // TMPDIR may lie inside the source.
                entry.file_name() != ".git" && !is_in_checkout && !Scratch::is_at(entry.path())
            })
            .build();
        for entry in walk.skip(1) {
            let path =
                entry.context("cannot read the source; to leave a folder out, name it in a .gitignore")?.into_path();
            self.add(&path);
            if !path.is_symlink() && path.join(".git").exists() {
                self.add_checkout(&path)?;
            }
        }
        Ok(())
    }

    fn add_included(&mut self) -> Result<()> {
        for entry in walk_without_git(&self.root) {
            // A folder that we cannot read matters only if it is wanted.
            let path = match &entry {
                Ok(entry) => entry.path(),
                Err(error) => error.path().unwrap_or(&self.root),
            };
            if self.included.is_match(path.strip_prefix(&self.root)?) {
                self.add(entry?.path());
            }
        }
        Ok(())
    }

    fn add(&mut self, path: &Path) {
        if let Ok(name) = path.strip_prefix(&self.root) {
            self.files.insert(name.into(), path.into());
        }
    }
}

/// The folder that a patch of this folder's source applies in.
pub fn root_of(folder: &Path) -> Result<PathBuf> {
    Ok(checkout::top_of(&folder.canonicalize()?)?.unwrap_or_else(|| folder.into()))
}

/// A `.git` holds settings, and often a token.
fn walk_without_git(root: &Path) -> impl Iterator<Item = walkdir::Result<walkdir::DirEntry>> + use<> {
    WalkDir::new(root).min_depth(1).sort_by_file_name().into_iter().filter_entry(|entry| entry.file_name() != ".git")
}
