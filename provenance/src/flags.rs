//! What a fix must not cost a build.

use std::collections::BTreeSet;

use samebits_model::trace::Trace;

use crate::words::unrooted;

/// Their options look like a compiler's, and a fix may well do away with them.
const IGNORED_PROGRAMS: [&str; 4] = ["date", "hostname", "id", "uname"];

/// The options that decide what compilers and linkers make, each after its program.
pub fn flags(trace: &Trace) -> BTreeSet<String> {
    let mut flags = BTreeSet::new();
    for process in trace.processes.iter().filter(|process| !IGNORED_PROGRAMS.contains(&process.program())) {
        for [before, word] in process.argv.array_windows() {
            let is_flag = ["-O", "-g", "-f", "-m", "-W", "-std=", "-C", "-Z", "-D", "-U", "-I", "--cfg="]
                .iter()
                .any(|start| word.starts_with(start))
                || ["-C", "-Z", "--cfg"].contains(&before.as_str());
            let word = unrooted(trace, word);
            // cargo derives hashes from the other flags, and names folders after them.
            let is_derived = ["metadata=", "extra-filename=", "/build/", "/deps/", "/tmp/", "$TMPDIR"]
                .iter()
                .any(|name| word.contains(name));
            // A search path into the build's own folder is dropped on install, and a fix may make it relative.
            let is_derived = is_derived || (word.contains("-rpath") && word.contains("$SOURCE"));
            // clang's driver passes the working folder on, as any prefix map has made it.
            if is_flag && !is_derived && !word.contains("-compilation-dir=") {
                flags.insert(format!("{} {word}", process.program()));
            }
        }
    }
    flags
}
