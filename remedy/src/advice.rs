//! What to change in an origin, in words, for when no rule's patch does it.

use samebits_model::factor::Factor;
use samebits_model::step::Step;

pub fn advice(step: &Step) -> String {
    let source = step.fed_by.first().unwrap_or(&step.invocation);
    let who = match &source.ran_by {
        Some(caller) => format!("{} ({})", source.program, caller.place()),
        None => source.program.clone(),
    };
    if source.program == "mktemp" {
        return format!("Name the file that {who} names at random after the input or output instead.");
    }
    let mut changes: Vec<_> = step.factors.iter().map(|factor| change(*factor)).collect();
    changes.dedup();
    match &changes[..] {
        [] => {
            format!("No factor was shown to move it. Compare what {who} does in the two runs with `samebits replay`.")
        }
        _ => format!("Change {who}, or how it is called: {}.", changes.join("; ")),
    }
}

fn change(factor: Factor) -> &'static str {
    match factor {
        Factor::Time => "take the date from SOURCE_DATE_EPOCH instead of the clock",
        Factor::Timezone => "print dates in UTC",
        Factor::Locale => "sort and format text in the C locale",
        Factor::BuildPath => "record paths relative to the source folder",
        Factor::Home => "keep `~` or `$HOME` unexpanded until the program runs",
        Factor::Tmpdir => "record no temporary folder, or look it up when the program runs",
        Factor::User => "record no user, or a fixed one",
        Factor::Hostname | Factor::Kernel => "record nothing of the machine that builds",
        Factor::Umask => "store fixed modes instead of those on disk",
        Factor::Environment => "use a fixed value instead of the builder's PATH or other variables",
        Factor::FileOrder => "sort each folder's listing before using it",
        Factor::FileMtime => "store a fixed time, or a hash, instead of a file's mtime",
        Factor::Cpus => "let no output depend on the number of processors",
        Factor::Aslr => "print no address, and walk no container that is ordered or hashed by address",
        Factor::Pid => "make no name from a process id",
        Factor::Random => "derive names, ids and seeds from the input, and sort what comes out of a hash table",
        Factor::Heap => "zero its buffers and padding before writing them, and let no order depend on an allocation",
        Factor::Toolchain => {
            "record no compiler's version, and rely on nothing that the language leaves to the compiler"
        }
        Factor::Host => "use the same tools on every host, and record nothing of them",
        Factor::Scheduling => "collect the results of parallel jobs in a fixed order, not as they end",
    }
}
