//! The parts of a build's environment that can move its bytes.

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray};
use utoipa::ToSchema;

use crate::difference::Cause;
use crate::step::Question;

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
    Shell,
    CpuModel,
    GitClone,
    Inode,
    Toolchain,
    Host,
    Scheduling,
}

/// How a factor is treated. Its values are in [`Plan`](crate::plan::Plan).
#[derive(Clone, Copy)]
pub struct Traits {
    pub control: Control,
    /// Setting one of these in a recipe's `env` takes the factor out of our hands.
    pub pinned_by: &'static [&'static str],
    /// The questions whose answer it can change.
    pub questions: &'static [Question],
    pub if_not_varied: IfNotVaried,
    /// Almost any change affects it too: a host name on a command line changes a seed, and a longer path moves the heap.
    pub is_entropy: bool,
    /// What to change in a step that depends on it.
    pub advice: &'static str,
}

/// What gives a factor its value.
#[derive(Clone, Copy, PartialEq)]
pub enum Control {
    Sandbox,
    /// It takes intercepting system calls.
    Supervisor,
    /// Where a plan runs.
    Placement,
}

/// Whether a check can pass on a machine that cannot vary the factor.
#[derive(Clone, Copy, PartialEq)]
pub enum IfNotVaried {
    /// A step can learn it with no system call of its own, so no trace can rule that out.
    Inconclusive,
    PassesUnlessAsked,
    Passes,
}

impl Factor {
    #[rustfmt::skip]
    pub fn traits(self) -> Traits {
        use Control::{Placement, Sandbox, Supervisor};
        use IfNotVaried::{Inconclusive, Passes, PassesUnlessAsked};
        use Question as Q;
        let (control, pinned_by, questions, if_not_varied, advice): (_, &[_], &[_], _, _) = match self {
            Self::Time => (Supervisor, &[], &[Q::Clock, Q::FileStatus], Inconclusive, "take the date from SOURCE_DATE_EPOCH instead of the clock"),
            Self::Timezone => (Sandbox, &["TZ"], &[Q::Timezone], Inconclusive, "print dates in UTC"),
            // LANG is varied even where no locale loads.
            Self::Locale => (Sandbox, &["LC_ALL", "LANG"], &[Q::Locale], PassesUnlessAsked, "sort and format text in the C locale"),
            Self::BuildPath => (Sandbox, &[], &[Q::WorkingFolder], Inconclusive, "record paths relative to the source folder"),
            Self::Home => (Sandbox, &["HOME"], &[Q::User], Inconclusive, "keep `~` or `$HOME` unexpanded until the program runs"),
            Self::Tmpdir => (Sandbox, &["TMPDIR"], &[], Inconclusive, "record no temporary folder, or look it up when the program runs"),
            Self::User => (Sandbox, &[], &[Q::User, Q::FileStatus], Inconclusive, "record no user, or a fixed one"),
            Self::Hostname => (Sandbox, &[], &[Q::Uname], PassesUnlessAsked, "record nothing of the machine that builds"),
            Self::Kernel => (Supervisor, &[], &[Q::Uname], PassesUnlessAsked, "record nothing of the machine that builds"),
            Self::Umask => (Sandbox, &[], &[Q::FileStatus], Inconclusive, "store fixed modes instead of those on disk"),
            Self::Environment => (Sandbox, &["PATH"], &[], Inconclusive, "use a fixed value instead of the builder's PATH or other variables"),
            Self::FileOrder => (Supervisor, &[], &[Q::Listing], PassesUnlessAsked, "sort each folder's listing before using it"),
            Self::FileMtime => (Sandbox, &[], &[Q::FileStatus], Inconclusive, "store a fixed time, or a hash, instead of a file's mtime"),
            Self::Cpus => (Sandbox, &[], &[Q::Processors], PassesUnlessAsked, "let no output depend on the number of processors"),
            Self::Aslr => (Sandbox, &[], &[], Inconclusive, "print no address, and walk no container that is ordered or hashed by address"),
            Self::Pid => (Sandbox, &[], &[Q::ProcessId], PassesUnlessAsked, "make no name from a process id"),
            Self::Random => (Supervisor, &[], &[Q::Randomness], Inconclusive, "derive names, ids and seeds from the input, and sort what comes out of a hash table"),
            // It is glibc's allocator that is varied, and that works wherever there is one.
            Self::Heap => (Sandbox, &["GLIBC_TUNABLES"], &[], Passes, "zero its buffers and padding before writing them, and let no order depend on an allocation"),
            Self::Shell => (Sandbox, &[], &[], Passes, "use only what POSIX defines, such as printf for `echo -e`, or name the shell"),
            Self::CpuModel => (Supervisor, &[], &[Q::Processors], Passes, "name the target processor instead of `native`"),
            Self::GitClone => (Sandbox, &["GIT_CONFIG_SYSTEM"], &[], Passes, "use the whole hash, or fix its length, as with `--short=12`"),
            Self::Inode => (Supervisor, &[], &[Q::FileStatus], Passes, "record no inode or device number, as with cpio's `--reproducible`"),
            Self::Toolchain => (Placement, &[], &[], Passes, "record no compiler's version, and rely on nothing that the language leaves to the compiler"),
            Self::Host => (Placement, &[], &[], Passes, "use the same tools on every host, and record nothing of them"),
            Self::Scheduling => (Supervisor, &[], &[], Passes, "collect the results of parallel jobs in a fixed order, not as they end"),
        };
        let is_entropy = matches!(self, Self::Random | Self::Aslr | Self::Heap);
        Traits { control, pinned_by, questions, if_not_varied, is_entropy, advice }
    }

    /// The cause of a difference that holds this factor's values as text, if they can be recognised.
    pub fn cause(self) -> Option<Cause> {
        Some(match self {
            Self::BuildPath | Self::Home | Self::Tmpdir => Cause::Path,
            Self::User => Cause::Username,
            Self::Hostname => Cause::Hostname,
            Self::Kernel => Cause::SystemInfo,
            Self::Environment | Self::Locale => Cause::Environment,
            Self::Timezone => Cause::Timestamp,
            Self::Umask => Cause::Permissions,
            Self::Toolchain => Cause::ToolchainVersion,
            Self::Time | Self::FileOrder | Self::FileMtime | Self::Cpus | Self::Aslr | Self::Pid => return None,
            Self::Random | Self::Heap | Self::Shell | Self::CpuModel | Self::GitClone => return None,
            Self::Inode | Self::Host | Self::Scheduling => return None,
        })
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }

    /// The factors that a plan gives a value.
    pub fn planned() -> impl Iterator<Item = Self> {
        Self::all().filter(|factor| factor.traits().control != Control::Placement)
    }

    pub fn supervised() -> Vec<Self> {
        Self::all().filter(|factor| factor.traits().control == Control::Supervisor).collect()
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
