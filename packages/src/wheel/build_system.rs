//! What builds a Python project, as its source says.

use std::sync::LazyLock;

use regex_lite::Regex;
use samebits_model::package::{Purl, WheelFacts, python_name};
use samebits_model::text::clip;
use serde::Deserialize;

const LEGACY_BACKEND: &str = "setuptools.build_meta:__legacy__";
const FILE_MARKS: [&str; 4] = [".whl", ".tar.", ".tgz", ".zip"];
const SHOWN_BYTES: usize = 200;

/// The text of each, if the source has it.
#[derive(Default)]
pub struct BuildFiles {
    pub pyproject: Option<String>,
    pub setup_cfg: Option<String>,
    pub setup_py: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Project {
    build_system: BuildSystem,
}

#[derive(Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct BuildSystem {
    pub requires: Vec<String>,
    pub build_backend: String,
    pub backend_path: Vec<String>,
}

impl Default for BuildSystem {
    fn default() -> Self {
        Self { requires: vec!["setuptools".into()], build_backend: LEGACY_BACKEND.into(), backend_path: Vec::new() }
    }
}

impl BuildSystem {
    pub fn read(BuildFiles { pyproject, setup_cfg, setup_py }: &BuildFiles) -> Result<Self, String> {
        if pyproject.is_none() && setup_py.is_none() {
            return Err(
                "the source has no pyproject.toml and no setup.py; give the project's folder with --subdir".into()
            );
        }
        let text = pyproject.as_deref().unwrap_or_default();
        let project: Project = toml::from_str(text).map_err(|error| format!("pyproject.toml: {}", error.message()))?;
        let mut system = project.build_system;
        if system.needs("setuptools") {
            system.requires.extend(setup_requires(setup_cfg.as_deref(), setup_py.as_deref()));
        }
        // pip would run code to install one that is given by a URL or a path.
        let is_from_index = |requirement: &&String| {
            let wanted = requirement.split(';').next().unwrap_or_default();
            let is_file = FILE_MARKS.iter().any(|ending| wanted.to_lowercase().contains(ending));
            wanted.starts_with(|c: char| c.is_ascii_alphanumeric())
                && !wanted.contains(['@', '/', ':', '\0'])
                && !is_file
        };
        if let Some(other) = system.requires.iter().find(|requirement| !is_from_index(requirement)) {
            let other = clip(other, SHOWN_BYTES);
            return Err(format!(
                "the build needs {other:?}, which no index has; write a recipe, and pass it with --recipe"
            ));
        }
        if !system.build_backend.chars().all(|c| c.is_alphanumeric() || "_.:".contains(c)) {
            return Err("pyproject.toml: `build-backend` is not the name of a Python object".into());
        }
        Ok(system)
    }

    pub fn needs(&self, name: &str) -> bool {
        self.requires.iter().any(|requirement| split_name(requirement).0 == name)
    }

    /// Asks for the very version that made the wheel. An error says why it cannot.
    ///
    /// Only a tool that the source asks for is pinned. Any other could write whatever the publisher liked.
    pub fn pin_generator(&mut self, purl: &Purl, facts: &WheelFacts) -> Result<(), String> {
        let generator = facts.generator.as_deref().ok_or("The wheel does not say what made it.")?;
        let unknown = || format!("The wheel was made by {generator}, which its source does not ask for.");
        let (name, version) = generator.split_once(' ').ok_or_else(unknown)?;
        let version = version.trim_matches([' ', '(', ')']);
        if !version.chars().all(|c| c.is_ascii_alphanumeric() || c == '.') {
            return Err(unknown());
        }
        let name = match &*python_name(name) {
            "flit" => "flit-core".into(),
            "poetry" => "poetry-core".into(),
            "uv" => "uv-build".into(),
            "bdist-wheel" => "wheel".into(),
            name => name.to_owned(),
        };
        if name == purl.name {
            // It builds itself from its source.
            return Ok(());
        }
        if name == "wheel" && self.needs("setuptools") {
            // Since 70.1, setuptools makes wheels without that package.
            let before = match facts {
                WheelFacts { has_unknown_fields: true, has_unlisted_licence: true, .. } => "57",
                WheelFacts { has_unknown_fields: true, .. } => "62.2",
                _ => "70.1",
            };
            self.constrain("setuptools", &format!("<{before}"));
            self.requires.push("wheel".into());
        }
        if name == "setuptools" && self.needs(&name) && facts.has_untyped_record {
            // setuptools has a copy of that package, but prefers one that is installed.
            self.constrain("wheel", "<0.40");
        }
        if !self.needs(&name) {
            return Err(unknown());
        }
        self.constrain(&name, &format!("=={version}"));
        Ok(())
    }

    /// Replaces the source's own bounds, which a build without isolation never met.
    fn constrain(&mut self, name: &str, versions: &str) {
        let (own, others): (Vec<_>, _) = self.requires.drain(..).partition(|wanted| split_name(wanted).0 == name);
        let extras = own.iter().find_map(|wanted| Some(split_name(wanted).1.strip_prefix('[')?.split_once(']')?.0));
        let extras = extras.map(|extras| format!("[{extras}]")).unwrap_or_default();
        self.requires = [vec![format!("{name}{extras}{versions}")], others].concat();
    }
}

fn split_name(requirement: &str) -> (String, &str) {
    let end = requirement.find(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c)).unwrap_or(requirement.len());
    (python_name(&requirement[..end]), requirement[end..].trim_start())
}

/// Those that are written out. Asking setup.py itself would run it with the network.
fn setup_requires(setup_cfg: Option<&str>, setup_py: Option<&str>) -> Vec<String> {
    static PATTERNS: LazyLock<[Regex; 3]> = LazyLock::new(|| {
        [
            r"(?m)^setup_requires[ \t]*=(.*(?:\r?\n[ \t]+.*)*)",
            r#"setup_requires\s*=\s*[\[(]((?:\s*(?:"[^"]*"|'[^']*')\s*,?)+)\s*[\])]"#,
            r#""([^"]*)"|'([^']*)'"#,
        ]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"))
    });
    let [in_cfg, in_py, literal] = &*PATTERNS;
    let value = |pattern: &Regex, text: Option<&str>| Some(pattern.captures(text?)?[1].to_owned());
    let [lines, list] = [value(in_cfg, setup_cfg), value(in_py, setup_py)].map(Option::unwrap_or_default);
    let literals = literal.captures_iter(&list).map(|found| found.extract::<1>().1[0]);
    let all = lines.lines().chain(literals).filter_map(|line| line.split('#').next()).map(str::trim);
    all.filter(|requirement| !requirement.is_empty()).map(String::from).collect()
}
