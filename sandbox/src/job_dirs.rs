//! The folders of one sandboxed job, as seen from outside.

use std::fs::{self, File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, fchown, lchown};
use std::path::{Path, PathBuf};

use anyhow::Result;

/// It is removed with the folder that holds it.
pub struct JobDirs {
    root: PathBuf,
    owner: Option<u32>,
}

impl JobDirs {
    pub(super) fn new(parent: &Path, owner: Option<u32>) -> Result<Self> {
        let dirs = Self { root: tempfile::tempdir_in(parent)?.keep().canonicalize()?, owner };
        let folders = [
            (dirs.source(), 0o755),
            (dirs.home(), 0o755),
            (dirs.tmpdir(), 0o700),
            (dirs.tmp(), 0o1777),
            (dirs.var_tmp(), 0o1777),
        ];
        for (folder, mode) in folders {
            fs::create_dir_all(&folder)?;
            // A set-group-id bit from above would otherwise spread to all that the build makes.
            fs::set_permissions(&folder, Permissions::from_mode(mode))?;
            dirs.give_to_job(&folder)?;
        }
        Ok(dirs)
    }

    pub(super) fn root(&self) -> &Path {
        &self.root
    }

    /// Holds `source` and `home`, which is how a snapshot names them.
    pub fn shared(&self) -> PathBuf {
        self.root.join("shared")
    }

    pub fn source(&self) -> PathBuf {
        self.shared().join("source")
    }

    pub fn home(&self) -> PathBuf {
        self.shared().join("home")
    }

    pub fn tmpdir(&self) -> PathBuf {
        self.root.join("tmpdir")
    }

    pub fn tmp(&self) -> PathBuf {
        self.root.join("tmp")
    }

    pub fn var_tmp(&self) -> PathBuf {
        self.root.join("var-tmp")
    }

    /// What lies at this path of the source, unless a link or `..` leads to it. Nothing may be running in these folders.
    pub fn inspect(&self, path: &Path) -> Option<Metadata> {
        let path = self.source().join(path);
        let folder = path.parent()?;
        let is_inside =
            folder.starts_with(self.source()) && folder.canonicalize().ok()? == folder && path.file_name().is_some();
        if is_inside { path.symlink_metadata().ok() } else { None }
    }

    /// A place for a file that the job cannot write to.
    pub fn private(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub fn give_open_to_job(&self, file: &File) -> io::Result<()> {
        if self.owner.is_some() { fchown(file, self.owner, self.owner) } else { Ok(()) }
    }

    /// Gives a file to the user whom the job runs as.
    pub fn give_to_job(&self, path: &Path) -> io::Result<()> {
        if self.owner.is_some() { lchown(path, self.owner, self.owner) } else { Ok(()) }
    }
}
