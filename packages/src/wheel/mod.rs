//! The recipes for a pure wheel.

mod build_system;

use samebits_model::package::{Purl, Release, WheelFacts};
use samebits_model::recipe::{Recipe, SOURCE_DATE_EPOCH};

pub use self::build_system::BuildFiles;
use self::build_system::BuildSystem;
use crate::{Candidate, Candidates, script, word};

/// The first with `--uploaded-prior-to`.
const PIP: &str = "pip>=26";

pub fn candidates(
    recipe: &Recipe,
    purl: &Purl,
    release: &Release,
    facts: &WheelFacts,
    files: &BuildFiles,
) -> Result<Candidates, String> {
    let mut system = BuildSystem::read(files)?;
    let mut hints = Vec::from_iter(system.pin_generator(purl, facts).err());
    hints.extend(other_hints(recipe, release, facts));

    let prepare = prepare(&system, purl, release);
    let candidate = |name, times: Vec<String>| {
        let build = script([modes(facts)].into_iter().chain(times).chain(build(&system, release)));
        Candidate { name, recipe: Recipe { prepare: Some(prepare.clone()), build, ..recipe.clone() } }
    };
    let date = facts.single_time.or(facts.source_time).or(release.uploaded_at.map(|time| time.timestamp()));
    let with_date =
        date.map(|date| candidate("with SOURCE_DATE_EPOCH", vec![format!("export {SOURCE_DATE_EPOCH}={date}")]));
    let mut all = Vec::from_iter(with_date);
    let place = if facts.single_time.is_some() { all.len() } else { 0 };
    all.insert(place, candidate("without SOURCE_DATE_EPOCH", source_times(facts)));
    let is_guess = facts.generator.as_ref().is_some_and(|generator| generator.starts_with("bdist_wheel"));
    let packager_hint = is_guess.then(|| "The wheel does not say which setuptools made it, so ours is a guess.".into());
    Ok(Candidates { all, hints, packager_hint })
}

/// It calls the interpreter itself, since pyenv's shim writes to its own folder after pip has run.
fn prepare(system: &BuildSystem, purl: &Purl, release: &Release) -> String {
    let mut lines = vec![
        "# In the source's folder, Python could import the source, which must not run with the network.".into(),
        "cd && python=$(python3 -c 'import sys; print(sys.executable)')".into(),
        r#""$python" -m venv --without-pip venv"#.into(),
    ];
    if system.requires.is_empty() {
        return script(lines);
    }
    lines.push("export PIP_NO_CACHE_DIR=1 PIP_ONLY_BINARY=:all: PIP_DISABLE_PIP_VERSION_CHECK=1".into());
    // Either keeps out the very wheel, which its back end may depend on.
    let limit = match release.uploaded_at {
        Some(time) => {
            lines
                .push(format!(r#""$python" -m pip install --quiet --no-compile --target "$TMPDIR/pip" {}"#, word(PIP)));
            lines.push("export PYTHONPATH=$TMPDIR/pip".into());
            format!("--uploaded-prior-to {}", time.format("%FT%TZ"))
        }
        None => {
            lines.push(format!("echo {} >constraints", word(&format!("{}!={}", purl.name, purl.version))));
            "--constraint constraints".into()
        }
    };
    let requirements: Vec<_> = system.requires.iter().map(|requirement| word(requirement)).collect();
    lines.push(format!(r#""$python" -m pip --python venv/bin/python install --no-compile {limit} \"#));
    lines.push(format!("    {}", requirements.join(" ")));
    script(lines)
}

fn modes(facts: &WheelFacts) -> String {
    let (umask, group) = if facts.is_group_writable { ("002", "rwX") } else { ("022", "rX") };
    format!("umask {umask} && chmod -R u=rwX,g={group},o=rX .")
}

/// Without a source date, a wheel takes the times of the publisher's files.
fn source_times(facts: &WheelFacts) -> Vec<String> {
    let all = facts.source_time.map(|time| format!("find . -exec touch -h -d @{time} {{}} +"));
    let others = facts.other_times.iter().map(|(member, time)| {
        format!("find . -path {} -exec touch -h -d @{time} {{}} +", word(&format!("*/{member}")))
    });
    ["export TZ=UTC".into()].into_iter().chain(all).chain(others).collect()
}

fn build(system: &BuildSystem, release: &Release) -> Vec<String> {
    let (module, object) = system.build_backend.split_once(':').unwrap_or((&system.build_backend, ""));
    let backend = if object.is_empty() { module.into() } else { format!("{module}.{object}") };
    let python_tag =
        release.file.name.rsplit('-').nth(2).filter(|tag| *tag != "py3" && module.starts_with("setuptools."));
    let settings = python_tag.map(|tag| format!(r#", {{"--build-option": ["--python-tag", "{tag}"]}}"#));
    let search = (!system.backend_path.is_empty()).then_some("sys.path[:0] = map(os.path.abspath, sys.argv[2:]); ");
    let code = format!(
        "import {}sys; {}import {module}; {backend}.build_wheel(sys.argv[1]{})",
        if search.is_some() { "os, " } else { "" },
        search.unwrap_or_default(),
        settings.unwrap_or_default()
    );
    let folders: String = system.backend_path.iter().map(|folder| format!(" {}", word(folder))).collect();
    vec![
        r#"mkdir "$TMPDIR/wheel" && PATH=~/venv/bin:$PATH"#.into(),
        format!(r#"python -I -c {} "$TMPDIR/wheel"{folders}"#, word(&code)),
        format!(r#"mkdir -p dist && mv "$TMPDIR"/wheel/*.whl dist/{}"#, word(&release.file.name)),
    ]
}

fn other_hints(recipe: &Recipe, release: &Release, facts: &WheelFacts) -> Vec<String> {
    let is_from_archive = recipe.source.as_ref().is_some_and(|source| source.url.is_some());
    let hints = [
        (facts.is_from_windows, "The wheel was made on Windows, which gives its members other modes and line endings."),
        (release.uploaded_at.is_none(), "The index gives no upload time, so the back end's plug-ins are today's."),
        (
            is_from_archive,
            "If the wheel was made from a checkout, its source archive may lack files; try --repository.",
        ),
    ];
    hints.into_iter().filter(|(applies, _)| *applies).map(|(_, hint)| hint.into()).collect()
}
