//! `samebits diff`

use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use crate::support::{folder, samebits, shell};

fn diff(folder: &Path, arguments: &[&str]) -> (i32, String) {
    let output = samebits().current_dir(folder).arg("diff").args(arguments).output().unwrap();
    (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
}

#[test]
fn a_report_gives_the_place_the_cause_both_values_and_a_remedy() {
    let files = folder(&[("one", "title\nbuilt on alder\n"), ("two", "title\nbuilt on birch\n")]);
    let (status, report) = diff(files.path(), &["one", "two"]);
    assert_eq!(status, 1);
    insta::assert_snapshot!(report);
}

#[test]
fn equal_files_and_folders_exit_with_zero() {
    let files = folder(&[("a/x", "1"), ("b/x", "1"), ("a/empty", ""), ("b/empty", "")]);
    assert_eq!(diff(files.path(), &["a/x", "b/x"]), (0, "Identical.\n".to_owned()));
    let (status, text) = diff(files.path(), &["a", "b", "--json"]);
    let expected = json!({"schema_version": 1, "identical": true, "differences": [], "notes": []});
    assert_eq!((status, serde_json::from_str::<Value>(&text).unwrap()), (0, expected));
}

#[test]
fn folders_differ_by_contents_links_and_lone_files() {
    let files = folder(&[("a/d/x", "at 10:00:00"), ("b/d/x", "at 11:00:00"), ("b/new", "more")]);
    symlink("/srv/one/lib", files.path().join("a/link")).unwrap();
    symlink("/srv/two/lib", files.path().join("b/link")).unwrap();
    let (status, text) = diff(files.path(), &["a", "b", "--json"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    let differences = report["differences"].as_array().unwrap().iter();
    let found: Value = differences.map(|found| json!([found["location"][0]["name"], found["cause"]])).collect();
    assert_eq!((status, found), (1, json!([["d/x", "timestamp"], ["link", "path"], ["new", "content"]])));
}

#[test]
fn a_fifo_in_a_folder_is_compared_by_its_kind_and_never_opened() {
    let files = folder(&[("a/x", "1"), ("b/x", "1")]);
    shell(files.path(), "mkfifo a/queue b/queue");
    assert_eq!(diff(files.path(), &["a", "b"]), (0, "Identical.\n".to_owned()));
    shell(files.path(), "mkfifo a/lone a/other; touch b/other");
    let (status, text) = diff(files.path(), &["a", "b"]);
    assert!(status == 1 && text.contains("lone") && text.contains("One is a FIFO and the other a file."), "{text}");
}

#[test]
fn many_differences_fit_a_screen_that_shows_each_cause() {
    let mut files = vec![("a/z".to_owned(), "at 10:00:00"), ("b/z".to_owned(), "at 11:00:00")];
    files.extend((0..50).flat_map(|n| [(format!("a/{n}"), "one"), (format!("b/{n}"), "two")]));
    let files = folder(&files.iter().map(|(name, text)| (&**name, *text)).collect::<Vec<_>>());
    let (_, text) = diff(files.path(), &["a", "b"]);
    assert!(text.lines().count() <= 40 && text.contains("timestamp.") && text.contains("--verbose"), "{text}");
    assert_eq!(diff(files.path(), &["a", "b", "--verbose"]).1.matches("+ two").count(), 50);
}

#[test]
fn a_files_text_stays_text_in_a_terminal_and_in_a_page() {
    let files =
        folder(&[("a/<i>", "a plain line of text, then x"), ("b/<i>", "a plain line of text, then <script>\x1b[2J")]);
    assert!(diff(files.path(), &["a", "b"]).1.contains(r"<script>\x1b[2J"));
    let (status, page) = diff(files.path(), &["a", "b", "--html"]);
    assert_eq!(status, 1);
    assert!(page.contains("<mark>&#60;script&#62;"), "{page}");
    assert!(["<script", "<i>", "<link"].iter().all(|markup| !page.contains(markup)), "{page}");
}

#[test]
fn what_cannot_be_compared_is_our_trouble() {
    let files = folder(&[("a/x", "1")]);
    for (arguments, message) in
        [(["a", "a/x"], "two files or two folders"), (["a/x", "missing"], "cannot read missing")]
    {
        let (status, text) = diff(files.path(), &arguments);
        assert!(status == 2 && text.contains(message), "{status} {text}");
    }
}
