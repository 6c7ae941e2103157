//! How one machine runs builds.

use std::collections::BTreeSet;
use std::path::PathBuf;

use crate::{ImagePolicy, Limits, NetworkPolicy};

/// What the operator, or the local user, decides.
pub struct Settings {
    /// Holds the folders of the running tasks.
    pub scratch: PathBuf,
    /// Holds compiled locales and unpacked images between starts.
    pub cache: PathBuf,
    /// Shown to builds read-only, beside the system and the toolchains on PATH.
    pub expose: Vec<PathBuf>,
    /// Never shown to builds, even where they lie inside something that is.
    pub hide: Vec<PathBuf>,
    pub host: Option<String>,
    pub labels: BTreeSet<String>,
    pub network: NetworkPolicy,
    pub isolate: bool,
    /// Each that is left out is derived from the machine and `slots`.
    pub limits: Limits,
    /// How many builds may run on this machine at once.
    pub slots: u32,
    /// Whether to run each tool for its version. That costs half a second, and few local checks compare them.
    pub reports_versions: bool,
    pub images: ImagePolicy,
}
