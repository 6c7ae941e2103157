use samebits_model::digest::Digest;
use samebits_packages::list::{Entry, parse};

fn read(text: &str) -> Vec<String> {
    let shown = |entry| match entry {
        Entry::Package(purl) => format!("{} {} {}", purl.short(), purl.checksums.len(), purl.index.unwrap_or_default()),
        Entry::Unverifiable { entry, .. } => format!("no {entry}"),
    };
    parse(text).unwrap().into_iter().map(shown).map(|line| line.trim().into()).collect()
}

#[test]
fn requirements_are_read_as_pip_compile_and_windows_write_them() {
    let (one, two) = (Digest::of("1"), Digest::of("2"));
    let text = format!(
        "# made by a tool\n--only-binary :all:\nZope.Interface[test] == 7.2 ; python_version < '3.13' \\\n    --hash=sha256:{one} \\\n    \
         --hash sha256:{two}\n    # via other\nclick===8.1.8  # why\nclick==8.1.8\nsix>=1\nidna==3.*\n-r other.txt\n-e .\n\
         a @ https://me:hunter2@example.org/a.whl\n"
    );
    let expected = [
        "pkg:pypi/zope-interface@7.2 2",
        "pkg:pypi/click@8.1.8 0",
        "no six>=1",
        "no idna==3.*",
        "no -r other.txt",
        "no -e .",
        "no a @ https://example.org/a.whl",
    ];
    assert_eq!(read(&text), expected);
    assert_eq!(
        read("a==1 # c\x0cb==2\rc==3\n--pre -r other.txt\n--no-binary :all:"),
        ["pkg:pypi/a@1 0", "pkg:pypi/b@2 0", "pkg:pypi/c@3 0", "no --pre -r other.txt", "no --no-binary :all:"]
    );
    assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), expected);
    assert_eq!(
        read("a==1\n--index-url=https://me:hunter2@example.org/simple"),
        ["pkg:pypi/a@1 0 https://example.org/simple"]
    );
}

#[test]
fn a_cargo_lock_gives_its_registry_crates_and_names_the_rest() {
    let package = |name: &str, source: &str| format!("[[package]]\nname = '{name}'\nversion = '1.0.0+x'\n{source}\n");
    let lockfile = [
        package("own", ""),
        package(
            "a",
            &format!(
                "source = 'registry+https://github.com/rust-lang/crates.io-index'\nchecksum = '{}'",
                Digest::of("a")
            ),
        ),
        package("b", "source = 'sparse+https://example.org/index/'"),
        package("c", "source = 'git+https://example.org/c#0123'"),
    ];
    assert_eq!(
        read(&lockfile.concat()),
        ["pkg:cargo/a@1.0.0+x 1", "pkg:cargo/b@1.0.0+x 0 https://example.org/index/", "no c 1.0.0+x"]
    );
}

#[test]
fn a_list_with_nothing_to_verify_is_refused_with_the_cause() {
    for (text, cause) in [
        ("", "no package"),
        ("click\n", "not pinned"),
        ("pkg:npm/a@1", "only wheels and crates"),
        ("[[package]]\nname = 'a'\nversion = '1'\nsource = { registry = 'x' }", "Python lock file"),
        (&(0..2001).map(|number| format!("a{number}==1\n")).collect::<String>(), "the limit is 2000"),
    ] {
        let error = parse(text).unwrap_err();
        assert!(error.contains(cause), "{cause}: {error}");
    }
}

#[test]
fn nothing_that_pip_would_obey_is_passed_over() {
    for (text, expected) in [
        ("a==1\n-c c.txt", &["pkg:pypi/a@1 0", "no -c c.txt"][..]),
        ("a==1 --pre \\ # note\nb==2", &["no a==1 --pre \\\\", "pkg:pypi/b@2 0"]),
        ("# note \\\na==1\nb==\\\n2\\", &["pkg:pypi/a@1 0", "pkg:pypi/b@2 0"]),
        ("# coding: utf-7\na==1\n# +AAo-b==2", &["no # coding: utf-7", "pkg:pypi/a@1 0"]),
        ("# -*- coding: UTF-8 -*-\na==1", &["pkg:pypi/a@1 0"]),
        (&format!("a==1; os_name != 'x'\u{a0}# --hash=sha256:{}", Digest::of("a")), &["pkg:pypi/a@1 0"]),
        (&format!("a==1 \\\n\t--hash=sha256:{}", Digest::of("a")), &["pkg:pypi/a@1 1"]),
        ("a==1--hash=x\nb==2", &["no a==1--hash=x", "pkg:pypi/b@2 0"]),
        ("a==1 --global-option=x\nb==2", &["no a==1 --global-option=x", "pkg:pypi/b@2 0"]),
    ] {
        assert_eq!(read(text), expected, "{text}");
    }
}
