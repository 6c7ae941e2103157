//! The allow-list of what a build may read: the system, and the toolchains on PATH.

use std::collections::BTreeSet;
use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use samebits_model::recipe::Variables;

use crate::Settings;

const SYSTEM: [&str; 11] = [
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/libx32",
    "/nix/store",
    "/gnu/store",
    "/var/lib/dpkg",
    "/var/lib/texmf",
];

/// `/etc` holds secrets too, so only names that begin with one of these are shown.
const SYSTEM_SETTINGS: [&str; 36] = [
    "alternatives",
    "ant",
    "ca-certificates",
    "clang",
    "crypto-policies",
    "debian_version",
    "dpkg",
    "fonts",
    "gdb",
    "ghostscript",
    "groff",
    "ImageMagick",
    "java",
    "ld-musl",
    "ld.so.c",
    "locale.alias",
    "lsb-release",
    "magic",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "os-release",
    "perl",
    "pki/ca-trust",
    "pki/tls/certs",
    "protocols",
    "python",
    "rpm",
    "services",
    "sgml",
    "ssl/cert",
    "ssl/openssl.cnf",
    "terminfo",
    "texmf",
    "ucf.conf",
    "xml",
];

pub(super) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// The variable that tells each version manager where it lives, and where in HOME it does by default. A build has
/// another HOME, and without these pyenv's shims would silently run the system's Python instead.
const MANAGERS: [(&str, &str); 4] =
    [("RUSTUP_HOME", ".rustup"), ("PYENV_ROOT", ".pyenv"), ("RBENV_ROOT", ".rbenv"), ("ASDF_DATA_DIR", ".asdf")];
const TOOLCHAIN_ROOTS: [&str; 2] = ["JAVA_HOME", "GOROOT"];
const VERSION_CHOICES: [&str; 4] = ["RUSTUP_TOOLCHAIN", "PYENV_VERSION", "RBENV_VERSION", "SAMEBITS_LIBLLVM"];

/// A folder with one of these beside its `bin` is a toolchain through and through: a venv, conda, Go or a JDK.
const TOOLCHAIN_MARKS: [&str; 4] = ["pyvenv.cfg", "conda-meta", "pkg/tool", "lib/modules"];
/// Of any other, such as `~/.cargo` with its credentials, only these are shown.
const PREFIX_FOLDERS: [&str; 5] = ["lib", "lib64", "libexec", "include", "share"];

pub struct MountAllowlist {
    pub system: Vec<PathBuf>,
    pub toolchains: Vec<PathBuf>,
    /// Lie inside something that is shown, and must be covered.
    pub hidden: Vec<PathBuf>,
    pub path: String,
    pub variables: Variables,
}

impl MountAllowlist {
    pub fn new(settings: &Settings) -> Result<Self> {
        let home = env::home_dir().unwrap_or_default();
        let system: Vec<_> =
            SYSTEM.iter().map(PathBuf::from).filter(|folder| folder.exists()).chain(system_settings()).collect();
        let is_too_wide = |folder: &Path| {
            home.starts_with(folder) || ["/tmp", "/var", "/etc", "/run"].iter().any(|wide| folder == Path::new(wide))
        };

        let own_path = env::var("PATH").unwrap_or_default();
        let mut path: Vec<_> = own_path.split(':').chain(SYSTEM_PATH.split(':')).map(Path::new).collect();
        let mut seen = BTreeSet::new();
        path.retain(|folder| folder.is_absolute() && folder.is_dir() && !is_too_wide(folder) && seen.insert(*folder));

        let mut variables: Variables =
            VERSION_CHOICES.iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?))).collect();
        let mut folders: BTreeSet<_> = path.iter().flat_map(|folder| with_companions(folder, &home)).collect();
        let managers = MANAGERS
            .map(|(name, default)| (name, Some(env::var_os(name).map_or_else(|| home.join(default), PathBuf::from))));
        for (name, root) in
            managers.into_iter().chain(TOOLCHAIN_ROOTS.map(|name| (name, env::var_os(name).map(PathBuf::from))))
        {
            if let Some(root) = root.filter(|root| root.is_absolute() && root.is_dir()) {
                variables.insert(name.into(), root.to_string_lossy().into());
                folders.insert(root);
            }
        }
        folders.retain(|folder| !is_too_wide(folder));
        for folder in &settings.expose {
            folder.metadata().with_context(|| format!("cannot expose {}", folder.display()))?;
            ensure!(
                folder.canonicalize()? != Path::new("/"),
                "cannot expose the whole file system; name the folders that builds need"
            );
            folders.insert(std::path::absolute(folder)?);
        }

        let mut toolchains: Vec<PathBuf> = Vec::new();
        for folder in folders {
            if !system.iter().chain(&toolchains).any(|outer| folder.starts_with(outer)) {
                toolchains.push(folder);
            }
        }
        let secrets = settings.hide.iter().chain([&settings.scratch]).filter_map(|secret| secret.canonicalize().ok());
        let mut hidden: Vec<_> =
            secrets.flat_map(|secret| places_of(secret, system.iter().chain(&toolchains))).collect();
        hidden.sort();
        hidden.dedup_by(|inner, outer| inner.starts_with(outer));
        Ok(Self { system, toolchains, hidden, path: env::join_paths(path)?.to_string_lossy().into(), variables })
    }

    /// Whether a writable folder can be mounted here without clashing with the system.
    pub fn has_room_for(&self, folder: &Path) -> bool {
        let mut taken = self
            .system
            .iter()
            .chain(&self.toolchains)
            .map(PathBuf::as_path)
            .chain(["/proc", "/dev", "/sys", "/etc", "/.samebits"].map(Path::new));
        let is_plain = folder.is_absolute()
            && folder.parent().is_some()
            && !folder.components().any(|part| part == std::path::Component::ParentDir);
        is_plain && !taken.any(|shown| folder.starts_with(shown))
    }
}

fn system_settings() -> impl Iterator<Item = PathBuf> {
    SYSTEM_SETTINGS.iter().flat_map(|prefix| {
        let prefix = Path::new("/etc").join(prefix);
        let entries = prefix.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
        let has_prefix =
            move |path: &PathBuf| path.to_string_lossy().starts_with(&*prefix.to_string_lossy()) && path.exists();
        entries.map(|entry| entry.path()).filter(has_prefix)
    })
}

/// A folder on PATH, with what its programs are likely to need.
fn with_companions(folder: &Path, home: &Path) -> Vec<PathBuf> {
    let prefix = folder.parent().filter(|prefix| folder.ends_with("bin") && !home.starts_with(prefix));
    let Some(prefix) = prefix else { return vec![folder.into()] };
    if TOOLCHAIN_MARKS.iter().any(|mark| prefix.join(mark).exists()) {
        return vec![prefix.into()];
    }
    let companions = PREFIX_FOLDERS.iter().map(|name| prefix.join(name)).filter(|companion| companion.is_dir());
    companions.filter(|companion| !companion.ends_with(".local/share")).chain([folder.into()]).collect()
}

/// Where a path would appear in the sandbox, under any of the folders that are shown.
fn places_of<'a>(path: PathBuf, shown: impl Iterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    shown.filter_map(|folder| Some(folder.join(path.strip_prefix(folder.canonicalize().ok()?).ok()?))).collect()
}
