//! A task in words, for progress lines and the dashboard.

use std::fmt;

use super::{Purpose, Script, Work};

const NAMED_PROGRAMS_BYTES: usize = 60;

impl fmt::Display for Work {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fetch { .. } => f.write_str("fetch the source"),
            Self::Receive { .. } => f.write_str("take in the files to match"),
            Self::Resolve { image, .. } => write!(f, "get the image {image}"),
            Self::ReadFile { path, .. } => write!(f, "read {path}"),
            Self::LookUpPackage { purl, .. } => write!(f, "look up {}", purl.short()),
            Self::Prepare { script, .. } => write!(f, "prepare ({})", script.toolchain),
            Self::CompareContents { .. } => f.write_str("compare the contents of the rebuild and the given files"),
            Self::Compare { .. } => f.write_str("compare two results"),
            Self::Retrace { .. } | Self::RetraceImage { .. } => f.write_str("match the traces of two runs"),
            Self::Slice { .. } => f.write_str("cut the differing steps out of the build"),
            Self::FindRaces { .. } => f.write_str("look for races in two traces"),
            Self::ChooseSteps { .. } => f.write_str("choose steps to repeat"),
            Self::Stress { script, .. } if script.plan.is_stress_round() => {
                write!(f, "repeat steps under fresh seeds ({})", script.toolchain)
            }
            Self::Stress { script, .. } => write!(f, "repeat steps under further values ({})", script.toolchain),
            Self::FindPass { script, .. } => write!(f, "look for the compiler's pass ({})", script.toolchain),
            Self::TryRounds { .. } => f.write_str("repeat a step under several seeds"),
            Self::Patch { .. } => f.write_str("apply a patch"),
            Self::Audit { .. } => f.write_str("see that the fix loses nothing"),
            Self::Checkout { rev, .. } => write!(f, "check out {rev}"),
            Self::History { .. } => f.write_str("list the commits"),
            Self::Build { script, purpose, .. } => {
                write!(f, "{purpose} run ({}), varying {}", script.toolchain, varied_in_words(script, *purpose))
            }
            Self::Rerun { script, purpose, rerun } => {
                let steps = crate::text::clip(&rerun.programs.join(", "), NAMED_PROGRAMS_BYTES);
                write!(f, "re-run {steps} ({}), varying {}", script.toolchain, varied_in_words(script, *purpose))
            }
        }
    }
}

fn varied_in_words(script: &Script, purpose: Purpose) -> String {
    let varied: Vec<_> = script.plan.varied.iter().map(ToString::to_string).collect();
    match varied.len() {
        0 => "nothing".into(),
        1..=3 => varied.join(", "),
        many if purpose == Purpose::Isolate => format!("{many} factors"),
        _ => "all that it can".into(),
    }
}
