//! A stress run repeats steps of a build whose full runs agreed, to look for a fault that those runs missed.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::digest::Digest;
use crate::factor::Factor;
use crate::slice::Recording;

/// In a stress archive: a list of [`StepRecording`]. The files that they read lie beside it, each under its hash.
pub const STEPS_FILE: &str = "steps.json";
/// What a stress run leaves beside the trace: a [`StepTally`] for each step.
pub const TALLIES_FILE: &str = "tallies.json";

/// The time that stress runs get, however short the build.
pub const LEAST_SECONDS: f64 = 4.0;

/// The steps that were chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StressSet {
    pub archive: Digest,
    pub steps: Vec<ChosenStep>,
    /// How many steps of the build reach an artifact, apart from plain tools such as `cp`.
    pub all_steps: usize,
    /// How long all the stress runs of these steps may take together.
    pub seconds: f64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct ChosenStep {
    pub program: String,
    pub wrote: String,
    pub kind: StepKind,
    /// It also runs under the further values of the factors that have no seed.
    pub takes_further_values: bool,
}

/// Those that deserve the most repeats come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StepKind {
    /// A program that the build made, or a script.
    Generator,
    /// Such as a compiler.
    Tool,
    /// Such as `sort`. No seed moves its output.
    PlainTool,
    /// A build that is short enough to be repeated whole.
    WholeBuild,
}

#[derive(Serialize, Deserialize)]
pub struct StepRecording {
    pub step: ChosenStep,
    /// Its `artifacts` are the step's own outputs.
    pub recording: Recording,
    pub cpu_seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StepTally {
    /// How many repeats gave the recorded bytes.
    pub matched: u32,
    /// The plans under which it failed or gave other bytes.
    pub findings: Vec<Finding>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub struct Finding {
    pub varied: BTreeSet<Factor>,
    pub round: u32,
}

/// What the stress runs did with one step.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct StressedStep {
    pub toolchain: String,
    pub program: String,
    pub wrote: String,
    pub kind: StepKind,
    /// How many repeats under fresh seeds gave the baseline's bytes.
    pub repeats: u32,
    /// Some repeat failed, or gave other bytes.
    pub differed: bool,
}

impl StepKind {
    /// 64 repeats miss a fault that shows one time in seven about once in 20,000 checks.
    pub fn most_repeats(self) -> u32 {
        match self {
            Self::Generator => 64,
            Self::Tool => 16,
            Self::PlainTool => 1,
            Self::WholeBuild => 4,
        }
    }
}

/// A fault that shows in more than this percentage of builds would have shown in that many runs, with 95% confidence.
pub fn percent_ruled_out(runs: u32) -> f64 {
    (100.0 * (1.0 - 0.05f64.powf(1.0 / f64::from(runs))) - 1e-9).ceil()
}
