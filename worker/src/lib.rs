//! Does the planner's tasks: fetches a source, runs a plan in the sandbox, compares two results.

mod blob_store;
pub mod client;
pub mod daemon;
mod executor;
pub mod folder;
mod git_index;
mod probe;
mod resource_pressure;
mod sandbox;
mod secrets;
mod snapshot;
pub mod subprocess;
mod task_io;
mod tasks;
mod toolchains;
pub mod tree;

pub use self::blob_store::{BlobStore, FolderBlobStore, hash_file};
pub use self::executor::{Executor, Settings};
pub use self::sandbox::{ImagePolicy, Limits, NetworkPolicy};
pub use self::secrets::Secrets;
pub use self::snapshot::{Packer, is_compiled};
pub use self::task_io::{LogSink, TaskIo};
