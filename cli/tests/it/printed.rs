//! What a person reads, as snapshots. `INSTA_UPDATE=always cargo test printed` renews them.

use crate::support::{folder, recipe, samebits};

const MAKEFILE: &str =
    "out: banner notes\n\tcat banner notes > out\nbanner:\n\techo \"built on $$(uname -n)\" > banner\n";

fn printed(build: &str, arguments: &[&str]) -> String {
    // What these three can do depends on the machine.
    let recipe = recipe(build, "vary.skip = ['cpus', 'heap', 'locale']");
    let source = folder(&[("samebits.toml", &recipe), ("Makefile", MAKEFILE), ("notes", "none\n")]);
    let output = samebits().arg("check").args(arguments).current_dir(source.path()).output().unwrap();
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_report_of_each_verdict() {
    insta::assert_snapshot!("reproducible", printed("cp notes out", &[]));
    insta::assert_snapshot!("nondeterministic", printed("make", &[]));
    insta::assert_snapshot!("failed", printed("cat notes; exit 3", &[]));
}
