use samebits_model::recipe::{Origin, Recipe, Syntax};

const MINIMAL: &str = "name = \"tally\"\nbuild = \"make\"\nartifacts = [\"tally\"]\n";

fn with(extra: &str) -> Result<Recipe, String> {
    Recipe::parse(format!("{MINIMAL}{extra}").as_bytes(), Syntax::Toml).map_err(|error| error.to_string())
}

#[test]
fn every_key_is_read_and_survives_json() {
    let recipe = with(
        r#"prepare = "cargo fetch"
        runs = 5
        hosts = 2
        timeout = "1h 30m"
        network = true
        expect = "same-across-toolchains"
        source = { git = "https://example.org/tally.git", rev = "v1", subdir = "c" }
        env = { CFLAGS = "-O2", CC = "cc" }
        toolchain = [{ name = "gcc" }, { name = "clang", requires = ["clang"], env = { CC = "clang" } }]
        vary = { skip = ["build-path"], require = ["time"] }
        allow = [{ location = ["dist/*.whl", "*/BUILD-INFO"], cause = "timestamp", reason = "Stamped", until = 2027-06-30 }]"#,
    )
    .unwrap();
    assert_eq!(recipe.timeout.0.as_secs(), 5400);
    assert_eq!(recipe.allow[0].until.unwrap().to_string(), "2027-06-30");
    assert!(
        matches!(recipe.source.as_ref().unwrap().origin(), Some(Origin::Git { rev: Some(rev), .. }) if rev == "v1")
    );
    let clang = &recipe.effective_toolchains()[1];
    assert_eq!((clang.env["CC"].as_str(), clang.env["CFLAGS"].as_str()), ("clang", "-O2"));
    assert_eq!(Recipe::parse(&serde_json::to_vec(&recipe).unwrap(), Syntax::Json), Ok(recipe));
}

#[test]
fn a_file_saved_on_windows_means_the_same() {
    let clean = "name = \"a\"\nartifacts = [\"a\"]\nbuild = '''\nmake\nmake check\n'''\n";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    assert_eq!(Recipe::parse(windows.as_bytes(), Syntax::Toml), Recipe::parse(clean.as_bytes(), Syntax::Toml));
    assert_eq!(Recipe::parse(windows.as_bytes(), Syntax::Toml).unwrap().build, "make\nmake check\n");
}

#[test]
fn a_wrong_recipe_names_the_line_the_key_and_the_way_out() {
    let cases = [
        ("timout = \"1m\"", "line 4: timout: unknown key `timout`; the nearest valid key is `timeout`"),
        (
            "[[toolchain]]\nname = \"a\"\n[[toolchain]]\nname = \"b\"\nrequire = []",
            "line 8: toolchain[1].require: unknown key `require`; the nearest valid key is `requires`",
        ),
        (
            "[vary]\nskip = [\n\"buildpath\"]",
            "line 6: vary.skip[0]: unknown value `buildpath`; the nearest valid value is `build-path`",
        ),
        ("[[toolchain]]\nenv = {}", "line 4: toolchain[0].name: this key is required"),
        ("runs = 201", "line 4: runs: must be from 2 to 200"),
        ("runs = \"3\"", "line 4: runs: invalid type: string \"3\", expected a whole number"),
        ("timeout = \"soon\"", "line 4: timeout: \"soon\" is not a duration such as \"90s\", \"30m\" or \"2h\""),
        ("[source]\nurl = \"https://example.org/a.tgz\"", "line 4: source.sha256: `url` and `sha256` go together"),
        (
            "[source]\nfiles = { \"a\" = \"\", \"a/b\" = \"\" }",
            "line 5: source.files.a/b: one of its folders is also given as a file",
        ),
    ];
    for (extra, expected) in cases {
        assert_eq!(with(extra).unwrap_err(), expected);
    }
    assert!(with("runs = = 3").unwrap_err().starts_with("line 4: "));
}

#[test]
fn json_errors_have_lines_too() {
    let json = "{\n\"name\": \"a\",\n\"build\": \"b\",\n\"artifacts\": [\"ok\",\n\"../up\"]\n}";
    let error = Recipe::parse(json.as_bytes(), Syntax::Json).unwrap_err();
    assert_eq!((error.line, error.key.as_deref()), (Some(5), Some("artifacts[1]")));
}

#[test]
fn nothing_may_reach_outside_the_source_folder() {
    for path in ["../x", "/etc/passwd", "a/../../x"] {
        for extra in
            [format!("source.files = {{ {path:?} = \"\" }}"), format!("source = {{ files = {{}}, subdir = {path:?} }}")]
        {
            assert!(with(&extra).unwrap_err().contains("reaches outside"), "{extra}");
        }
        let recipe = MINIMAL.replace("[\"tally\"]", &format!("[{path:?}]"));
        assert!(Recipe::parse(recipe.as_bytes(), Syntax::Toml).unwrap_err().message.contains("reaches outside"));
    }
}

#[test]
fn a_git_source_is_only_ever_a_remote_url() {
    let urls = [
        "/srv/repo",
        "../repo",
        "file:///srv/repo",
        "ext::sh -c id",
        "--upload-pack=id",
        "git://-x/y",
        "host:repo",
        " https://example.org/a",
        "https://me:secret@example.org/a",
    ];
    for url in urls {
        assert!(with(&format!("source.git = {url:?}")).unwrap_err().starts_with("line 4: source.git: "), "{url}");
    }
    for rev in ["--upload-pack=id", "a b", "+main:main", ""] {
        let source = format!("source = {{ git = \"https://example.org/a\", rev = {rev:?} }}");
        assert!(with(&source).unwrap_err().starts_with("line 4: source.rev: "), "{rev}");
    }
}
