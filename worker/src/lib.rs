//! Does the tasks of an inquiry: fetches a source, runs a plan in the sandbox, compares two results.

pub mod client;
pub mod daemon;
mod depot;
mod executor;
pub mod folder;
mod git_index;
pub mod helper;
mod monitor;
mod probe;
mod sandbox;
mod scarcity;
mod secrets;
mod snapshot;
mod tasks;
mod toolchains;
pub mod tree;

pub use self::depot::{Depot, FolderDepot, hash_file};
pub use self::executor::{Executor, Settings};
pub use self::monitor::{Audience, Monitor};
pub use self::sandbox::{ImagePolicy, Limits, NetworkPolicy};
pub use self::secrets::Secrets;
pub use self::snapshot::{Packer, is_compiled};
