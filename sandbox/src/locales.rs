//! Compiles the locales that plans use. Few machines have them, and a missing one silently acts as C.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use samebits_model::digest::Digest;
use samebits_model::plan::{LATIN_1_LOCALE, LOCALES};
use walkdir::WalkDir;

use crate::tree;

pub const NOT_INSTALLED: &str = "the locales are not installed (Debian: `apt install locales`)";

/// Ours are mounted here beside the system's. `LOCPATH` would be simpler, but it hides the system's archive.
pub const SYSTEM_FOLDER: &str = "/usr/lib/locale";
/// Where the system's own are mounted instead.
pub const SYSTEM_FOLDER_INSIDE: &str = "/.samebits/locales";

pub struct Locales {
    /// One entry for each varied locale, unless the system's own must serve.
    pub compiled: PathBuf,
    /// Those, and a link to each of the system's. So a sandbox takes two mounts, however many are installed.
    pub merged: PathBuf,
}

impl Locales {
    pub fn new(cache: &Path) -> Result<Self> {
        let system = fs::read_dir(SYSTEM_FOLDER).context(NOT_INSTALLED)?;
        let installed = system.map(|entry| Ok(entry?.file_name())).collect::<io::Result<BTreeSet<_>>>()?;
        let compiled = compile(cache)?;
        let name = Digest::of(format!("{compiled:?}{installed:?}")).short();
        let merged = cached(cache, &format!("locales-merged-{name}"), |draft| {
            tree::walk::<anyhow::Error>(&compiled, &mut |relative, metadata| {
                let (from, to) = (compiled.join(relative), draft.join(relative));
                Ok(if metadata.is_dir() { fs::create_dir(to) } else { fs::copy(from, to).map(drop) }?)
            })?;
            for name in installed.iter().filter(|name| !compiled.join(name).exists()) {
                symlink(Path::new(SYSTEM_FOLDER_INSIDE).join(name), draft.join(name))?;
            }
            Ok(())
        })?;
        Ok(Self { compiled, merged })
    }
}

/// Without the sources the folder is empty, and the probe finds out whether the system has these locales ready made.
fn compile(cache: &Path) -> Result<PathBuf> {
    if !Path::new("/usr/share/i18n/locales/de_DE").exists() {
        return cached(cache, "locales-none", |_| Ok(()));
    }
    let version = Command::new("localedef").arg("--version").env("LC_ALL", "C").output().context(NOT_INSTALLED)?.stdout;
    let names: BTreeSet<_> =
        LOCALES[1..].iter().chain([&LATIN_1_LOCALE]).flat_map(|locale| [locale.language, locale.collation]).collect();
    cached(cache, &format!("locales-{}", Digest::of(format!("{version:?}{names:?}")).short()), |draft| {
        for name in &names {
            let (language, charset) = name.split_once('.').context("a locale names no character set")?;
            let output =
                Command::new("localedef").args(["-i", language, "-f", charset]).arg(draft.join(name)).output()?;
            let said = String::from_utf8_lossy(&output.stderr);
            ensure!(output.status.success(), "localedef cannot compile {name}: {}", said.trim());
        }
        Ok(())
    })
}

/// The cache's folder of this name, which `fill` makes if it is missing.
fn cached(cache: &Path, name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = cache.join(name);
    if folder.exists() {
        return Ok(folder);
    }
    let draft = fs::create_dir_all(cache).and_then(|()| tempfile::tempdir_in(cache));
    let draft = draft.with_context(|| format!("cannot write locales to {}", cache.display()))?;
    fill(draft.path())?;
    for entry in WalkDir::new(draft.path()) {
        let entry = entry?;
        if !entry.path_is_symlink() {
            fs::set_permissions(entry.path(), Permissions::from_mode(0o755))?;
        }
    }
    // Losing this race to another worker is as good as winning it.
    let renamed = fs::rename(draft.path(), &folder);
    if !folder.exists() {
        renamed?;
    }
    Ok(folder)
}
