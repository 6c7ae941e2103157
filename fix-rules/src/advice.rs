//! What to change in an origin, in words, for when no rule's patch does it.

use samebits_model::factor::Factor;
use samebits_model::step::Step;

pub fn advice(step: &Step) -> String {
    if let Some(advice) = crate::dockerfile::advice(step) {
        return advice;
    }
    let source = step.fed_by.first().unwrap_or(&step.invocation);
    let who = match &source.ran_by {
        Some(caller) => format!("{} ({})", source.program, caller.place()),
        None => source.program.clone(),
    };
    let hides_path = |word: &String| word.contains("-prefix-map=");
    if step.factors == [Factor::BuildPath]
        && step.wrote.ends_with(".h")
        && step.invocations().any(|ran| ran.argv.iter().any(hides_path))
    {
        return format!(
            "{who} records the build's flags, and the prefix map among them holds the path. Leave it out of that copy."
        );
    }
    if source.program == "mktemp" {
        return format!("Name the file that {who} names at random after the input or output instead.");
    }
    let mut changes: Vec<_> = step.factors.iter().map(|factor| factor.traits().advice).collect();
    changes.dedup();
    match &changes[..] {
        [] => {
            format!("No factor was shown to move it. Compare what {who} does in the two runs with `samebits replay`.")
        }
        _ => format!("Change {who}, or how it is called: {}.", changes.join("; ")),
    }
}
