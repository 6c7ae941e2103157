//! What a plan asks of the supervisor.

use chrono::Utc;
use samebits_model::coverage;
use samebits_model::factor::Factor;
use samebits_model::limits::KEPT_INPUT_BYTES;
use samebits_model::plan::Supervision;
use samebits_model::task::Tracing;
use samebits_model::trace::{self, TraceSettings};
use samebits_supervisor::Settings;

use super::environment::Folders;
use super::{Job, Limits};

/// A recipe's variable that names further programs which must see the order of new files' mtimes.
const MTIME_COMPARERS: &str = "SAMEBITS_MTIME_COMPARERS";

/// Kept inputs count towards the disk limit, so they may take only a small part of it.
const DISK_PER_KEPT_BYTE: u64 = 16;

/// In `/var/tmp`. It is made when the build has ended, so that a traced build sees what any other does.
pub const TRACE_FOLDER: &str = ".samebits-trace";

pub fn settings(job: &Job, folders: &Folders, limits: Limits, cpus: &[usize]) -> Option<Settings> {
    let plan = &job.plan;
    let [source, home, tmpdir] =
        [&folders.source, &folders.home, &folders.tmpdir].map(|folder| folder.to_string_lossy().into_owned());
    let (release, version) = plan.kernel();
    let names = [plan.hostname(), plan.user().name, release].map(String::from);
    let new_files_after = plan.held_time().min(Utc::now().timestamp() - 1);
    let room = limits.disk.map_or(KEPT_INPUT_BYTES, |disk| KEPT_INPUT_BYTES.min(disk / DISK_PER_KEPT_BYTE));
    let (holds, output) = (plan.supervision != Supervision::Off, folders.var_tmp.join(TRACE_FOLDER));
    let trace = (job.tracing != Tracing::Off).then(|| TraceSettings {
        output: output.clone(),
        folders: self::folders(job, folders),
        keeps_contents: job.tracing == Tracing::Contents,
        input_bytes: if job.tracing == Tracing::Inputs { room } else { 0 },
        source_mtime: plan.file_mtime(),
        new_files_after,
        lists_home: !holds,
    });
    // A held clock must be the same in every run, so it takes the check's time.
    let real_time = if plan.varies(Factor::Time) { Utc::now() } else { plan.epoch };
    (holds || trace.is_some()).then(|| Settings {
        holds,
        certificate_time: job.network.then_some(real_time.timestamp()),
        coverage_file: output.join(coverage::FILE_NAME),
        time: plan.time(),
        clock_runs: plan.clock_runs(),
        new_files_after,
        seeds: plan.seeds(),
        folders: self::folders(job, folders),
        device: plan.device(),
        shown_cpus: (holds && plan.varies(Factor::Cpus)).then(|| cpus.to_vec()),
        identity: None,
        unseeded_texts: [source, home].into_iter().chain(names).collect(),
        temporary_folders: vec![tmpdir, "/tmp/".into()],
        order: plan.file_order(),
        kernel_release: release.into(),
        kernel_version: version.into(),
        cpu_model: plan.cpu_model().map(String::from),
        mtime_comparers: job
            .env
            .get(MTIME_COMPARERS)
            .into_iter()
            .flat_map(|names| names.split_whitespace())
            .map(String::from)
            .collect(),
        builds_image: job.image_build.is_some(),
        trace,
    })
}

/// With those that the recipe pins.
pub fn folders(job: &Job, planned: &Folders) -> trace::Folders {
    let [source, home, tmpdir] =
        [&planned.source, &planned.home, &planned.tmpdir].map(|folder| folder.to_string_lossy().into_owned());
    let pinned = |variable| job.env.get(variable).filter(|folder| folder.len() > 1).cloned();
    trace::Folders { source, home: pinned("HOME").unwrap_or(home), tmpdir: pinned("TMPDIR").unwrap_or(tmpdir) }
}
