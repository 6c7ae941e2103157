//! Exit statuses, which scripts rely on.

use std::process::ExitCode;

use samebits_model::package::{Verification, VerifiedPackage};
use samebits_model::report::{Report, State, Verdict};
use samebits_model::study::{BisectionAnswer, ExperimentAnswer};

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
    pub fn of_verification(verification: &Verification) -> Self {
        let differs =
            |package: &VerifiedPackage| package.state == State::Finished && package.result.is_some() && !package.passes;
        match verification.passes {
            true => Self::Same,
            false if verification.packages.iter().any(differs) => Self::Different,
            false => Self::Inconclusive,
        }
    }

    pub fn of(report: &Report) -> Self {
        if let Some(answer) = report.experiment.as_ref().and_then(|experiment| experiment.answer) {
            return match answer {
                ExperimentAnswer::Cured => Self::Same,
                ExperimentAnswer::NotCured => Self::Different,
                ExperimentAnswer::Inconclusive => Self::Inconclusive,
                ExperimentAnswer::Failed => Self::BuildFailed,
            };
        }
        if let Some(answer) = report.bisection.as_ref().and_then(|bisection| bisection.answer) {
            return match answer {
                BisectionAnswer::BadEndIsGood => Self::Same,
                BisectionAnswer::Found => Self::Different,
                BisectionAnswer::GoodEndIsBad | BisectionAnswer::Inconclusive => Self::Inconclusive,
                BisectionAnswer::Failed => Self::BuildFailed,
            };
        }
        let unmatched = report.against.as_ref().filter(|against| !against.passes());
        match report.verdict {
            _ if report.passes() => Self::Same,
            _ if unmatched.is_some_and(|against| against.run.is_some()) => Self::Different,
            Some(Verdict::Reproducible | Verdict::Nondeterministic) if report.package.is_some() => Self::Inconclusive,
            // The given files could not be had, so nothing was compared with them.
            Some(Verdict::Reproducible) if unmatched.is_some() => Self::Inconclusive,
            Some(Verdict::Nondeterministic) if report.is_waived() && report.shortfall.is_some() => Self::Inconclusive,
            Some(Verdict::Reproducible | Verdict::Nondeterministic) => Self::Different,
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
