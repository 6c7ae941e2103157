//! The folder of a reproducer.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use samebits_model::image::Image;
use samebits_model::plan::Plan;
use samebits_model::recipe::{Timeout, Variables};
use serde::{Deserialize, Serialize};

use crate::shell;

pub const MANIFEST: &str = "plans.json";
pub const INPUTS: &str = "inputs";
pub const STEP: &str = "step.sh";
pub const OUTPUT: &str = ".samebits-output";
pub const TEST: &str = "still-differs";

pub struct Case {
    pub folder: PathBuf,
    pub manifest: Manifest,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Manifest {
    /// The file in `inputs` that a reducer's candidate stands in for.
    pub input: Option<String>,
    /// How often to try the second plan before calling the outputs equal.
    pub tries: u32,
    /// Rounds of the second plan whose seeds have given different outputs, the latest first. If there are any, only
    /// that plan is run, and its rounds are compared with each other.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rounds: Vec<u32>,
    pub timeout: Timeout,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    pub sides: [Side; 2],
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Side {
    pub plan: Plan,
    pub env: Variables,
}

impl Case {
    pub fn open(folder: &Path) -> Result<Self> {
        let manifest =
            serde_json::from_str(&read(folder, MANIFEST)?).with_context(|| format!("{MANIFEST} is damaged"))?;
        Ok(Self { folder: folder.into(), manifest })
    }

    pub fn step(&self) -> Result<String> {
        read(&self.folder, STEP)
    }

    /// A reducer runs several tests at once, so none may see half a file.
    pub fn save(&self) -> Result<()> {
        let new = self.folder.join(format!(".{MANIFEST}.{}", std::process::id()));
        fs::write(&new, serde_json::to_string_pretty(&self.manifest)?)?;
        Ok(fs::rename(new, self.folder.join(MANIFEST))?)
    }

    /// llvm-reduce passes its candidate as an argument. cvise leaves it in the working folder, under the input's own name.
    pub fn write_test(&self, options: &[String]) -> Result<()> {
        let program = shell::word(&std::env::current_exe()?.to_string_lossy());
        let name = shell::quoted(
            self.manifest.input.as_deref().and_then(|input| input.rsplit('/').next()).unwrap_or_default(),
        );
        let options: String = options.iter().map(|word| format!(" {word}")).collect();
        let script = format!(
            r#"#!/bin/sh
# {TEST} [FILE]: exits 0 while the step's output still varies.
# FILE, or else a file of the input's name in the working folder, stands in for the input.
samebits=${{SAMEBITS:-{program}}}
[ $# -gt 0 ] || [ ! -f {name} ] || set -- {name}
exec "$samebits" reproducer{options} --test "$(dirname "$(realpath "$0")")" ${{1:+--input "$1"}}
"#
        );
        self.write_script(TEST, &script)
    }

    pub fn write_script(&self, name: &str, text: &str) -> Result<()> {
        fs::write(self.folder.join(name), text)?;
        Ok(fs::set_permissions(self.folder.join(name), fs::Permissions::from_mode(0o755))?)
    }

    pub fn copy_inputs(&self, to: &Path) -> Result<()> {
        let inputs = self.folder.join(INPUTS);
        for entry in walkdir::WalkDir::new(&inputs) {
            let entry = entry?;
            let to = to.join(entry.path().strip_prefix(&inputs)?);
            if entry.file_type().is_dir() { fs::create_dir_all(to)? } else { fs::copy(entry.path(), to).map(drop)? }
        }
        Ok(())
    }
}

fn read(folder: &Path, name: &str) -> Result<String> {
    fs::read_to_string(folder.join(name)).with_context(|| format!("cannot read {name} in {}", folder.display()))
}
