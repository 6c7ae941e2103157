//! Says in words how much a pass rules out.

use samebits_model::report::Report;
use samebits_model::stress::{StepKind, StressedStep, percent_ruled_out};
use samebits_model::text::counted;

/// `all_steps` is how many steps stress runs could have repeated. The figures are for the toolchain and the step with the fewest runs.
pub fn of_pass(report: &Report, all_steps: usize) -> String {
    let of_kind = |kinds: &[StepKind]| -> Vec<&StressedStep> {
        report.stressed_steps.iter().filter(|step| kinds.contains(&step.kind) && !step.differed).collect()
    };
    let fewest = |steps: &[&StressedStep]| steps.iter().map(|step| step.repeats).min().unwrap_or(0);
    let (whole, steps) = (of_kind(&[StepKind::WholeBuild]), of_kind(&[StepKind::Generator, StepKind::Tool]));
    let varied_runs = report.rates.iter().map(|rate| rate.runs).min().unwrap_or(1);
    let of_build = varied_runs + if whole.len() == report.rates.len() { fewest(&whole) } else { 0 };
    let of_steps = varied_runs + fewest(&steps);

    let mut sentences = Vec::new();
    let some_steps = format!("{} of its {}", steps.len(), counted(all_steps, "step"));
    let repeated = match (whole.is_empty(), steps.is_empty()) {
        (true, true) => None,
        (true, false) => Some(some_steps),
        (false, true) => Some("the whole build".into()),
        (false, false) => Some(format!("the whole build and {some_steps}")),
    };
    let repeats: u32 = whole.iter().chain(&steps).map(|step| step.repeats).sum();
    sentences
        .extend(repeated.map(|what| format!("So did {} of {what}, under fresh seeds.", counted(repeats, "re-run"))));
    let rules_out = |runs| {
        format!(
            "With 95% confidence, no intermittent fault shows in more than {:.0}% of builds",
            percent_ruled_out(runs)
        )
    };
    sentences.push(match (of_build > 1, of_steps > of_build) {
        (true, true) => {
            format!("{}. For those steps, the figure is {:.0}%.", rules_out(of_build), percent_ruled_out(of_steps))
        }
        (true, false) => format!("{}.", rules_out(of_build)),
        (false, true) => format!("{} in those steps. For the others, `--rate 0.05` looks harder.", rules_out(of_steps)),
        (false, false) => {
            "That is too few to rule out a fault that shows only sometimes; `--rate 0.05` looks harder.".into()
        }
    });
    sentences.join(" ")
}
