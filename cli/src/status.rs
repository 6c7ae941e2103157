//! Exit statuses, which scripts rely on.

use std::process::ExitCode;

use samebits_model::report::{Report, State, Verdict};

pub const HELP: &str =
    "Exit status: 0 same, 1 different, 2 our trouble or wrong usage, 3 the build failed, 4 inconclusive.";

#[derive(Clone, Copy)]
pub enum Status {
    Same = 0,
    Different = 1,
    Trouble = 2,
    BuildFailed = 3,
    Inconclusive = 4,
}

impl Status {
    pub fn of(report: &Report) -> Self {
        match report.verdict {
            Some(Verdict::Reproducible) => Self::Same,
            // An unfinished diagnosis may not have come to the difference that no waiver covers.
            Some(Verdict::Nondeterministic) if report.is_waived() && report.state == State::Finished => Self::Same,
            Some(Verdict::Nondeterministic) => Self::Different,
            Some(Verdict::Failed) => Self::BuildFailed,
            Some(Verdict::Inconclusive) => Self::Inconclusive,
            None if report.state.has_ended() => Self::Trouble,
            None => Self::Inconclusive,
        }
    }
}

impl From<Status> for ExitCode {
    fn from(status: Status) -> Self {
        Self::from(status as u8)
    }
}
