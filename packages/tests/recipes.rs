use samebits_model::digest::Digest;
use samebits_model::package::{Facts, PublishedFile, Purl, Release, WheelFacts};
use samebits_model::recipe::{Recipe, Syntax};
use samebits_packages::{BuildFiles, Candidates, candidates, release_tag, repository_url, with_source};

fn wheel(facts: WheelFacts, files: [Option<&str>; 3]) -> Result<Candidates, String> {
    let purl: Purl = "pkg:pypi/tally@1.0".parse().unwrap();
    let file = |name: &str| PublishedFile {
        name: name.into(),
        url: format!("https://example.org/{name}"),
        sha256: Digest::of(name),
    };
    let release = Release {
        file: file("tally-1.0-py3-none-any.whl"),
        uploaded_at: "2025-01-02T03:04:05Z".parse().ok(),
        facts: Facts::Wheel(WheelFacts { source_archive: Some(file("tally-1.0.tar.gz")), ..facts }),
        tag: None,
    };
    let recipe = with_source(&Recipe::of_package(&purl, b"").unwrap(), &purl, &release)?;
    let [pyproject, setup_cfg, setup_py] = files.map(|text| text.map(String::from));
    candidates(&recipe, &purl, &release, &BuildFiles { pyproject, setup_cfg, setup_py })
}

fn made_by(generator: &str) -> WheelFacts {
    WheelFacts { generator: Some(generator.into()), ..WheelFacts::default() }
}

fn installed(candidates: &Candidates) -> Vec<String> {
    shlex::split(candidates.all[0].recipe.prepare.as_ref().unwrap().lines().last().unwrap()).unwrap()
}

fn requiring(requirements: &str) -> String {
    format!("[build-system]\nrequires = [{requirements}]\nbuild-backend = 'some.backend'")
}

#[test]
fn the_generator_is_pinned_only_if_the_source_asks_for_it() {
    let old_wheel = WheelFacts { has_untyped_record: true, ..made_by("setuptools (75.1.0)") };
    for (facts, requirements, expected) in [
        (made_by("flit 3.10.1"), "'flit_core >=3.2,<4'", &["flit-core==3.10.1"][..]),
        (made_by("hatchling 1.27.0"), "'hatch-vcs', 'Hatchling[x]>=1'", &["hatchling[x]==1.27.0", "hatch-vcs"]),
        (made_by("bdist_wheel (0.42.0)"), "'setuptools'", &["wheel==0.42.0", "setuptools<70.1"]),
        (old_wheel, "'setuptools'", &["setuptools==75.1.0", "wheel<0.40"]),
        (made_by("evil 1.0"), "'flit_core'", &["flit_core"]),
        (made_by("flit 1; reboot"), "'flit_core'", &["flit_core"]),
    ] {
        assert_eq!(installed(&wheel(facts, [Some(&requiring(requirements)), None, None]).unwrap()), expected);
    }
}

#[test]
fn setup_requires_is_read_without_running_anything() {
    let setup_cfg = "[options]\nsetup_requires =\n    pbr>=2 # why\n    other\ninstall_requires = no\n";
    let setup_py = "setup(setup_requires=[\n  'setuptools_scm[toml]', \"cffi\",\n], install_requires=['no'])";
    let candidates = wheel(made_by("setuptools (80.0.0)"), [None, Some(setup_cfg), Some(setup_py)]).unwrap();
    assert_eq!(installed(&candidates), ["setuptools==80.0.0", "pbr>=2", "other", "setuptools_scm[toml]", "cffi"]);
}

#[test]
fn a_requirement_that_pip_would_build_or_take_for_an_option_is_refused() {
    for requirement in
        ["a @ https://example.org/a.tar.gz", "--index-url=x", "./tools", "a.tar.gz", "b-1.0-py3-none-any.whl"]
    {
        let refused = wheel(made_by("flit 3.10.1"), [Some(&requiring(&format!("'{requirement}'"))), None, None]);
        assert!(refused.is_err_and(|why| why.contains("which no index has")), "{requirement}");
    }
}

#[test]
fn both_tries_are_made_the_likelier_first_and_each_can_be_written_and_read() {
    let project = requiring("'flit_core'");
    let names = |facts| {
        let all = wheel(facts, [Some(&project), None, None]).unwrap().all;
        for candidate in &all {
            assert_eq!(
                Recipe::parse(candidate.recipe.to_toml().as_bytes(), Syntax::Toml).as_ref(),
                Ok(&candidate.recipe)
            );
        }
        all.iter().map(|candidate| candidate.name.split(' ').next().unwrap()).collect::<Vec<_>>()
    };
    assert_eq!(names(WheelFacts { single_time: Some(1_700_000_000), ..made_by("flit 3.10.1") }), ["with", "without"]);
    let other_times = [("it's $(odd).py".into(), 1_700_000_002)].into();
    assert_eq!(
        names(WheelFacts { source_time: Some(1_700_000_000), other_times, ..made_by("flit 3.10.1") }),
        ["without", "with"]
    );
}

#[test]
fn a_release_is_found_by_its_tag_and_never_by_a_neighbours() {
    let tag = |purl: &str, tags: &'static str| release_tag(&purl.parse().unwrap(), tags.split(' '));
    assert_eq!(tag("pkg:cargo/a_b@1.2.0", "v1.2.0 other-v1.2.0 a_b-v1.2.0"), Some("a_b-v1.2.0"));
    assert_eq!(tag("pkg:pypi/a@2026.1.4", "2026.01.04 2026.1.40"), Some("2026.01.04"));
    assert_eq!(tag("pkg:pypi/a@2.0", "rel_2_0 v1.2.0"), Some("rel_2_0"));
    assert_eq!(tag("pkg:pypi/a@2.0", "12.0 v1.2.0 v2.0rc1 other/v2.0"), None);
}

#[test]
fn a_link_to_a_folder_on_a_forge_leads_to_its_repository() {
    assert_eq!(repository_url("https://github.com/a/b/tree/main/c#readme").unwrap(), "https://github.com/a/b");
    assert_eq!(repository_url("https://gitlab.com/a/b/c/-/tree/main/d").unwrap(), "https://gitlab.com/a/b/c");
    assert!(repository_url("file:///home/me/private").is_err());
}
