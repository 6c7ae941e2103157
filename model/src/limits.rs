//! Every stated limit. `docs/operations.md` lists them for users.

use std::time::Duration;

pub const MIB: u64 = 1 << 20;
pub const GIB: u64 = 1 << 30;

/// A recipe, and any other request body that is not a blob or a worker's report.
pub const BODY_BYTES: u64 = MIB;
/// A forge's hook. GitHub's reach 25 MB.
pub const HOOK_BYTES: u64 = 25 * MIB;
/// A worker's report, which holds the hash of every section.
pub const REPORT_BYTES: u64 = 128 * MIB;
/// An upload, a download, a packed snapshot or one artifact.
pub const BLOB_BYTES: u64 = 4 * GIB;
/// A blob up to this size is sent with others in one request, and a larger one straight to the bucket if there is one.
pub const SMALL_BLOB_BYTES: u64 = MIB;
/// One request with small blobs.
pub const BATCH_BYTES: u64 = 16 * MIB;
pub const BATCH_BLOBS: usize = 1000;
pub const SOURCE_BYTES: u64 = 16 * GIB;
pub const SOURCE_FILES: usize = 1_000_000;
/// A longer log keeps this much of its start, and [`LOG_END_BYTES`] of its end.
pub const LOG_BYTES: u64 = 4 * MIB;
pub const LOG_END_BYTES: u64 = 64 * 1024;
/// The kernel refuses a longer argument or variable.
pub const COMMAND_BYTES: usize = 100_000;
pub const NAME_CHARACTERS: usize = 100;
pub const ARTIFACTS: usize = 10_000;
/// All the artifacts of one run together.
pub const RESULT_BYTES: u64 = 16 * GIB;
/// A recipe's runs times its artifacts, all of which a report lists.
pub const LISTED_ARTIFACTS: usize = 200_000;
/// For each run, in a report from the API, unless all are asked for.
pub const REPORTED_ARTIFACTS: usize = 200;
pub const ARTIFACT_GLOBS: usize = 200;
/// Past this many in one run, each further artifact counts as one section.
pub const SECTIONS: usize = 200_000;
/// The section hashes that one matrix reads, in all its distinct artifacts. Each further artifact is one row.
pub const MATRIX_HASHES: usize = 400_000;
/// The same on the page of a check that is still going, which is loaded again and again.
pub const LIVE_MATRIX_HASHES: usize = 20_000;
pub const RUNS: u32 = 200;
pub const DIAGNOSIS_RUNS: u32 = 400;
/// Of one experiment or bisection.
pub const STUDY_RUNS: u32 = 1000;
pub const FLAGS: usize = 32;
/// In the range of a bisection.
pub const COMMITS: usize = 50_000;
/// Processes, opened files and writers in one trace. A run with more has no trace.
pub const TRACE_ENTRIES: usize = 20_000_000;
/// The generated files that a baseline keeps, so that its steps can run again. A step that reads a later one cannot.
pub const KEPT_INPUT_BYTES: u64 = GIB;
/// No line is looked for in a longer script or Makefile, and no fix changes one.
pub const SCRIPT_BYTES: u64 = MIB;
/// In one list to verify.
pub const PACKAGES: usize = 2000;
/// In one report's `against`.
pub const MISMATCHES: usize = 1000;
pub const HOSTS: u32 = 16;
pub const TOOLCHAINS: usize = 8;
pub const TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// A size as the limits are stated, such as `4 GiB`.
pub fn size(bytes: u64) -> String {
    let units = [(GIB, "GiB"), (MIB, "MiB"), (1024, "KiB")];
    match units.into_iter().find(|(unit, _)| bytes >= *unit) {
        Some((unit, name)) if bytes.is_multiple_of(unit) => format!("{} {name}", bytes / unit),
        Some((unit, name)) => format!("{:.1} {name}", bytes as f64 / unit as f64),
        None => format!("{bytes} B"),
    }
}
