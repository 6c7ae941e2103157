//! What a plan asks of the supervisor.

use chrono::Utc;
use samebits_model::coverage;
use samebits_model::factor::Factor;
use samebits_model::plan::Supervision;
use samebits_model::task::Tracing;
use samebits_model::trace::{self, TraceSettings};
use samebits_supervisor::Settings;

use super::Job;
use super::environment::Folders;

/// A recipe's variable that names further programs which must see the order of new files' mtimes.
const MTIME_COMPARERS: &str = "SAMEBITS_MTIME_COMPARERS";

/// In `/var/tmp`. It is made when the build has ended, so that a traced build sees what any other does.
pub const TRACE_FOLDER: &str = ".samebits-trace";

pub fn settings(job: &Job, folders: &Folders) -> Option<Settings> {
    let plan = &job.plan;
    let [source, home, tmpdir] =
        [&folders.source, &folders.home, &folders.tmpdir].map(|folder| folder.to_string_lossy().into_owned());
    let (release, version) = plan.kernel();
    let names = [plan.hostname(), plan.user().name, release].map(String::from);
    let pinned =
        |variable, planned: &String| job.env.get(variable).filter(|folder| folder.len() > 1).unwrap_or(planned).clone();
    let (holds, output) = (plan.supervision != Supervision::Off, folders.var_tmp.join(TRACE_FOLDER));
    let trace = (job.tracing != Tracing::Off).then(|| TraceSettings {
        output: output.clone(),
        folders: trace::Folders {
            source: source.clone(),
            home: pinned("HOME", &home),
            tmpdir: pinned("TMPDIR", &tmpdir),
        },
        keeps_contents: job.tracing == Tracing::Contents,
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
        new_files_after: plan.held_time().min(Utc::now().timestamp() - 1),
        seed: plan.seed(),
        unseeded_texts: [source, home].into_iter().chain(names).collect(),
        temporary_folders: vec![tmpdir, "/tmp/".into()],
        order: plan.file_order(),
        kernel_release: release.into(),
        kernel_version: version.into(),
        mtime_comparers: job
            .env
            .get(MTIME_COMPARERS)
            .into_iter()
            .flat_map(|names| names.split_whitespace())
            .map(String::from)
            .collect(),
        trace,
    })
}
