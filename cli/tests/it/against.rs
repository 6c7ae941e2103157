//! The three results of `--against`, what passes, and waivers.

use crate::support::{Checked, folder, recipe, reported, samebits, shell, text};

const BUILD: &str =
    "tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner --mode=go=rX,u+w -cf - files | gzip -n > out";

/// The given file is packed after `change`, and compressed less.
fn check(change: &str, keys: &str, options: &[&str]) -> Checked {
    let source = folder(&[
        ("samebits.toml", &recipe(BUILD, keys)),
        ("files/a", &"text\n".repeat(500)),
        ("files/Cargo.toml", "[needs]\nfirst = 1\nsecond = 2\n[tests]\nthird = 3\n"),
        ("files/built", "on 2024-01-02\n"),
    ]);
    let given = folder(&[]);
    shell(
        given.path(),
        &format!("cp -r {}/files .; {change}\n{}", source.path().display(), BUILD.replace("-n >", "-n1 >")),
    );
    reported(samebits().arg("check").arg(source.path()).arg("--against").arg(given.path().join("out")).args(options))
}

#[test]
fn the_same_contents_pass_only_where_they_are_accepted() {
    let strict = check("", "", &[]);
    assert_eq!((strict.status, text(&strict.report["against"]["result"])), (1, "same-contents"));
    assert!(
        text(&strict.report["summary"]).starts_with("Same contents: the rebuild equals out except for compression.")
    );
    assert_eq!(check("", "", &["--accept", "same-contents"]).status, 0);
    assert_eq!(check("", "allow = [{ location = ['out'], cause = 'compression', reason = 'zlib' }]", &[]).status, 0);
}

#[test]
fn a_waiver_covers_its_own_difference_and_no_other() {
    let waiver = "allow = [{ location = ['out', 'files/built'], cause = 'timestamp', reason = 'It is stamped' }]";
    let stamp = "echo on 2025-03-04 > files/built";
    for (change, status) in
        [(stamp, 0), (&format!("{stamp}; chmod +x files/built"), 1), (&format!("{stamp}; echo more >> files/a"), 1)]
    {
        let Checked { status: actual, report } = check(change, waiver, &["--accept", "same-contents"]);
        assert_eq!(
            (actual, text(&report["against"]["result"])),
            (status, "different"),
            "{change}: {:#}",
            report["against"]
        );
        let summary = text(&report["summary"]);
        assert!(summary.contains("does not match") && !summary.contains("Reproducible"), "{summary}");
    }
}

#[test]
fn an_ordering_waiver_covers_toml_with_equal_values_and_no_other_shuffle() {
    let waiver = "allow = [{ location = ['out', 'files/*'], cause = 'ordering', reason = 'Another tool' }]";
    let status = |text: &str| {
        check(&format!("printf '{text}' > files/Cargo.toml"), waiver, &["--accept", "same-contents"]).status
    };
    assert_eq!(status("[needs]\\nsecond = 2\\nfirst = 1\\n[tests]\\nthird = 3\\n"), 0);
    assert_eq!(status("[needs]\\nfirst = 1\\nthird = 3\\nsecond = 2\\n[tests]\\n"), 1);
}
