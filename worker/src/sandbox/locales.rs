//! Compiles the locales that plans use. Few machines have them, and a missing one silently acts as C.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use samebits_model::digest::Digest;
use samebits_model::plan::LOCALES;

use crate::tree;

/// Ours are mounted here beside the system's. `LOCPATH` would be simpler, but it hides the system's archive.
pub const SYSTEM_FOLDER: &str = "/usr/lib/locale";

/// Returns a folder with one entry for each varied locale.
pub fn compile(cache: &Path) -> Result<PathBuf> {
    let advice = "the locale sources are not installed (Debian: `apt install locales`)";
    ensure!(Path::new(SYSTEM_FOLDER).is_dir() && Path::new("/usr/share/i18n/locales/de_DE").exists(), advice);
    let version = Command::new("localedef").arg("--version").env("LC_ALL", "C").output().context(advice)?.stdout;
    let names: BTreeSet<_> = LOCALES[1..].iter().flat_map(|locale| [locale.language, locale.collation]).collect();
    let folder = cache.join(format!("locales-{}", Digest::of(format!("{version:?}{names:?}")).short()));
    if folder.exists() {
        return Ok(folder);
    }

    let draft = fs::create_dir_all(cache).and_then(|()| tempfile::tempdir_in(cache));
    let draft = draft.with_context(|| format!("cannot write locales to {}", cache.display()))?;
    for name in names {
        let (language, charset) = name.split_once('.').context("a locale names no character set")?;
        let output =
            Command::new("localedef").args(["-i", language, "-f", charset]).arg(draft.path().join(name)).output()?;
        ensure!(
            output.status.success(),
            "localedef cannot compile {name}: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
    }
    tree::walk(draft.path(), &mut |relative, _| {
        Ok(fs::set_permissions(draft.path().join(relative), Permissions::from_mode(0o755))?)
    })?;
    // Losing this race to another worker is as good as winning it.
    let renamed = fs::rename(draft.path(), &folder);
    if !folder.exists() {
        renamed?;
    }
    Ok(folder)
}
