//! Packs a source folder and HOME into one blob, and lays them out again as a plan wants them.
//!
//! A snapshot keeps names, contents, link targets and the executable bit. Of mtimes it keeps only their order, by which
//! make tells a stale file from a fresh one.

use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, BufReader, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use nix::fcntl::AT_FDCWD;
use nix::sys::stat::{UtimensatFlags, futimens, utimensat};
use nix::sys::time::TimeSpec;
use samebits_model::digest::Digest;
use samebits_model::limits;
use samebits_model::plan::Plan;
use samebits_model::task::{FoundRecipes, Snapshot};
use samebits_model::task_error::TaskError;
use samebits_model::text::escape_path;
use samebits_sandbox::{JobDirs, TaskIo, tree};
use tar::{EntryType, Header};

use crate::blob_store::BlobStore;
use crate::git_index::GitFile;

const LARGEST_GIT_INDEX: u64 = 512 * limits::MIB;
const COMPILED_EXAMPLES: usize = 100;
/// ELF, ar, LLVM bitcode, Java classes and Wasm.
const COMPILED_MAGIC: [&[u8]; 5] = [b"\x7fELF", b"!<ar", b"BC\xc0\xde", b"\xca\xfe\xba\xbe", b"\0asm"];

/// Leaves out any file that holds a secret.
pub fn pack(dirs: &JobDirs, store: &dyn BlobStore, task_io: &TaskIo) -> Result<Snapshot, TaskError> {
    let blob = dirs.private("snapshot-out");
    let mut packer = Packer::new(File::create_new(&blob)?)?;
    let (mut compiled, times) = (Vec::new(), distinct_mtimes(&dirs.shared())?);
    for (folder, shown_as) in [(dirs.source(), ""), (dirs.home(), "~")] {
        let mut withheld = None;
        let name = Path::new(folder.file_name().unwrap_or_default());
        tree::walk(&folder, &mut |relative, metadata| {
            let path = folder.join(relative);
            if metadata.is_file() {
                tree::grant(&path, metadata, 0o400)?;
            }
            if withheld.as_ref().is_some_and(|folder| path.starts_with(folder)) {
                return Ok(());
            }
            if task_io.secrets().appear_in(relative, &path, metadata)? {
                let shown = escape_path(&Path::new(shown_as).join(relative));
                withheld = Some(path);
                task_io.note(&format!("{shown} holds a secret, so the builds will not have it"));
                return Ok(());
            }
            if is_compiled(&path) {
                compiled.push(escape_path(&Path::new(shown_as).join(relative)));
            }
            packer.add(
                &name.join(relative),
                &path,
                metadata,
                times.partition_point(|time| *time <= mtime(metadata)) as u64,
            )
        })?;
    }
    packer.finish()?;
    let compiled_count = compiled.len() as u64;
    compiled.truncate(COMPILED_EXAMPLES);
    Ok(Snapshot {
        sha256: store.keep(&blob)?,
        commit: None,
        committed_at: None,
        is_unreachable: false,
        compiled_count,
        compiled_examples: compiled,
        compiled_by_prepare: Vec::new(),
        recipes: FoundRecipes::default(),
    })
}

/// Lays the snapshot out in one pass, with the plan's umask and mtime. `visit` is given each path of the source, and whether it is a folder.
pub fn lay_out(
    snapshot: Digest,
    dirs: &JobDirs,
    store: &dyn BlobStore,
    plan: &Plan,
    visit: &mut dyn FnMut(&Path, bool),
) -> Result<()> {
    let blob = dirs.private("snapshot-in");
    store.fetch(snapshot, &blob)?;
    let mut archive = tar::Archive::new(BufReader::with_capacity(1 << 17, zstd::Decoder::new(File::open(&blob)?)?));
    let (root, source) = (dirs.shared(), dirs.source());
    let time = |rank: u64| TimeSpec::new(plan.file_mtime(), rank.saturating_sub(1).min(999_999) as i64 * 1000);
    let mode = |is_executable| Permissions::from_mode(if is_executable { 0o777 } else { 0o666 } & !plan.umask());

    let (mut folders, mut links) = (HashSet::from([source.clone(), dirs.home()]), Vec::new());
    for entry in archive.entries()? {
        let mut entry = entry?;
        let (path, kind) = (root.join(entry.path()?), entry.header().entry_type());
        // Only a folder that we made can hold anything, so no entry can lead through a link or upwards.
        ensure!(
            path.file_name().is_some() && path.parent().is_some_and(|parent| folders.contains(parent)),
            "the snapshot is malformed"
        );
        let in_source = path.strip_prefix(&source).ok();
        in_source.into_iter().for_each(|path| visit(path, kind.is_dir()));
        let is_small = entry.size() <= LARGEST_GIT_INDEX;
        let git_file = if in_source.is_some() && is_small { GitFile::at(&path) } else { None };
        if kind.is_dir() {
            fs::create_dir(&path)?;
            folders.insert(path);
        } else if let Some(target) = entry.link_name()? {
            symlink(target, &path)?;
            links.push(path);
        } else {
            let mut file = File::create_new(&path)?;
            let time = if let Some(git_file) = git_file {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes)?;
                file.write_all(&git_file.adapt(bytes, plan.file_mtime()))?;
                time(0)
            } else {
                io::copy(&mut entry, &mut file)?;
                time(entry.header().mtime()?)
            };
            file.set_permissions(mode(entry.header().mode()? & 0o100 != 0))?;
            dirs.give_open_to_job(&file)?;
            futimens(&file, &time, &time)?;
        }
    }
    // Folders come last, because each new file changes its folder's time.
    folders.iter().try_for_each(|folder| fs::set_permissions(folder, mode(true)))?;
    for path in links.iter().chain(&folders) {
        dirs.give_to_job(path)?;
        utimensat(AT_FDCWD, path, &time(0), &time(0), UtimensatFlags::NoFollowSymlink)?;
    }
    Ok(())
}

/// Removes files and whole folders from a source that was just laid out, and that nothing has run in.
pub fn remove_files(dirs: &JobDirs, paths: &BTreeSet<PathBuf>, plan: &Plan) -> Result<()> {
    let time = TimeSpec::new(plan.file_mtime(), 0);
    for path in paths {
        let Some(metadata) = dirs.inspect(path) else { continue };
        let path = dirs.source().join(path);
        if metadata.is_dir() { fs::remove_dir_all(&path) } else { fs::remove_file(&path) }?;
        utimensat(AT_FDCWD, &path.with_file_name(""), &time, &time, UtimensatFlags::NoFollowSymlink)?;
    }
    Ok(())
}

/// For a source whose files were written in no meaningful order, such as a checkout.
pub fn level_mtimes(folder: &Path) -> Result<()> {
    let time = TimeSpec::new(1, 0);
    tree::walk(folder, &mut |relative, _| {
        Ok(utimensat(AT_FDCWD, &folder.join(relative), &time, &time, UtimensatFlags::NoFollowSymlink)?)
    })
}

fn distinct_mtimes(folder: &Path) -> Result<Vec<(i64, i64)>> {
    let mut times = BTreeSet::new();
    tree::walk::<anyhow::Error>(folder, &mut |_, metadata| {
        times.extend(metadata.is_file().then(|| mtime(metadata)));
        Ok(())
    })?;
    Ok(times.into_iter().collect())
}

fn mtime(metadata: &Metadata) -> (i64, i64) {
    (metadata.mtime(), metadata.mtime_nsec())
}

/// False for a link, and for a file that cannot be read.
pub fn is_compiled(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.symlink_metadata().is_ok_and(|file| file.is_file())
        && File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && COMPILED_MAGIC.contains(&&magic[..])
}

/// Writes a `.tar.zst` that is the same for the same files, within the limits on a source.
pub struct Packer {
    archive: tar::Builder<zstd::Encoder<'static, File>>,
    files: usize,
    bytes: u64,
}

impl Packer {
    pub fn new(file: File) -> Result<Self> {
        Ok(Self { archive: tar::Builder::new(zstd::Encoder::new(file, 1)?), files: 0, bytes: 0 })
    }

    /// Passes over sockets, pipes and devices.
    pub fn add(&mut self, name: &Path, path: &Path, metadata: &Metadata, mtime: u64) -> Result<(), TaskError> {
        (self.files, self.bytes) = (self.files + 1, self.bytes + metadata.len());
        check_source_size(self.files, self.bytes)?;
        let mut header = Header::new_gnu();
        header.set_mode(if metadata.is_dir() || tree::is_executable(metadata) { 0o755 } else { 0o644 });
        header.set_mtime(if metadata.is_file() { mtime } else { 0 });
        header.set_size(if metadata.is_file() { metadata.len() } else { 0 });
        let added = if metadata.is_file() {
            File::open(path).and_then(|file| self.archive.append_data(&mut header, name, file.take(metadata.len())))
        } else if metadata.is_dir() {
            header.set_entry_type(EntryType::Directory);
            self.archive.append_data(&mut header, name, io::empty())
        } else if metadata.is_symlink() {
            header.set_entry_type(EntryType::Symlink);
            self.archive.append_link(&mut header, name, path.read_link()?)
        } else {
            Ok(())
        };
        Ok(added.with_context(|| format!("cannot pack {}", path.display()))?)
    }

    pub fn finish(self) -> Result<(), TaskError> {
        let mut file = self.archive.into_inner()?.finish()?;
        file.flush()?;
        if file.metadata()?.len() > limits::BLOB_BYTES {
            return Err(TaskError::failed(format!("the packed source is over {}", limits::size(limits::BLOB_BYTES))));
        }
        Ok(())
    }
}

pub fn check_source_size(files: usize, bytes: u64) -> Result<(), TaskError> {
    if files > limits::SOURCE_FILES || bytes > limits::SOURCE_BYTES {
        let size = limits::size(limits::SOURCE_BYTES);
        return Err(TaskError::failed(format!(
            "the source is over the limit of {} files or {size}",
            limits::SOURCE_FILES
        )));
    }
    Ok(())
}
