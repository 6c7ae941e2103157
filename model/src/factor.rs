//! The parts of a build's environment that can move its bytes.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};
use utoipa::ToSchema;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema, Display, VariantArray,
)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Factor {
    Time,
    Timezone,
    Locale,
    BuildPath,
    Home,
    Tmpdir,
    User,
    Hostname,
    Kernel,
    Umask,
    Environment,
    FileOrder,
    FileMtime,
    Cpus,
    Aslr,
    Pid,
    Random,
    Heap,
    Toolchain,
    Host,
    /// The bytes differ with everything else held.
    Scheduling,
}

impl Factor {
    /// The factors that take the supervisor, which intercepts system calls.
    pub const SUPERVISED: [Self; 4] = [Self::Time, Self::Kernel, Self::FileOrder, Self::Random];

    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// The factors that a plan gives a value. The others follow from where and how often a plan runs.
    pub fn planned() -> impl Iterator<Item = Self> {
        Self::all().filter(|factor| !matches!(factor, Self::Toolchain | Self::Host | Self::Scheduling))
    }
}

/// What one factor was in each of two runs, as it would be spelled in an artifact. A factor may give several
/// clues (a user's name and number), and both sides are equal where it was held. Times are Unix seconds.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Clue {
    pub factor: Factor,
    pub a: String,
    pub b: String,
}
