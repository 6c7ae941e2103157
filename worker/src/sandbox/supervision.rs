//! What a plan asks of the supervisor.

use chrono::Utc;
use samebits_model::plan::{FileOrder, Supervision};
use samebits_supervisor::{Order, Settings};

use super::Job;
use super::environment::Folders;

/// A recipe's variable that names further programs which must see the order of new files' mtimes.
const MTIME_COMPARERS: &str = "SAMEBITS_MTIME_COMPARERS";

pub fn settings(job: &Job, folders: &Folders) -> Option<Settings> {
    let plan = &job.plan;
    let [source, home, tmpdir] =
        [&folders.source, &folders.home, &folders.tmpdir].map(|folder| folder.to_string_lossy().into_owned());
    let (release, version) = plan.kernel();
    let names = [plan.hostname(), plan.user().name, release].map(String::from);
    (plan.supervision != Supervision::Off).then(|| Settings {
        time: plan.time(),
        clock_runs: plan.clock_runs(),
        new_files_after: plan.held_time().min(Utc::now().timestamp() - 1),
        seed: plan.seed(),
        unseeded_texts: [source, home].into_iter().chain(names).collect(),
        temporary_folders: vec![tmpdir, "/tmp/".into()],
        order: match plan.file_order() {
            FileOrder::Sorted => Order::Sorted,
            FileOrder::Reversed => Order::Reversed,
            FileOrder::Shuffled(round) => Order::Shuffled(round.into()),
        },
        kernel_release: release.into(),
        kernel_version: version.into(),
        mtime_comparers: job
            .env
            .get(MTIME_COMPARERS)
            .into_iter()
            .flat_map(|names| names.split_whitespace())
            .map(String::from)
            .collect(),
    })
}
