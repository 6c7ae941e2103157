//! The rules for a recipe that its types do not express.

use std::path::{Component, Path};

use super::locate::Key;
use super::{Recipe, Source, Toolchain, Variables};
use crate::artifact::artifact_glob;
use crate::{image_build, limits};

pub(super) type Checked = Result<(), (Key, String)>;

/// Where a recipe was read.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Place {
    /// It reaches workers as it is, so it may name no path of theirs.
    Request,
    File,
}

impl Recipe {
    pub(super) fn validate(&self, place: Place) -> Checked {
        at(Key::top("name"), check_name(&self.name))?;
        let is_worked_out = self.package.is_some() && self.build.is_empty();
        if is_worked_out {
            let keys = [("prepare", self.prepare.is_some()), ("artifacts", !self.artifacts.is_empty())];
            keys.into_iter().try_for_each(|(key, is_set)| require(!is_set, Key::top(key), "needs `build` too"))?;
        } else {
            self.validate_build()?;
            self.validate_artifacts()?;
        }
        let has_both = self.package.is_some() && self.dockerfile.is_some();
        require(!has_both, Key::top("package"), "an image is no package; leave out this key or `dockerfile`")?;
        at(Key::top("prepare"), self.prepare.as_deref().map_or(Ok(()), check_command))?;
        let include = Key::top("include");
        require(
            self.include.len() <= limits::ARTIFACT_GLOBS,
            include.clone(),
            format!("at most {} are allowed", limits::ARTIFACT_GLOBS),
        )?;
        for (index, pattern) in self.include.iter().enumerate() {
            at(include.index(index), check_glob(pattern.trim_start_matches('/')))?;
        }
        require(
            (2..=limits::RUNS).contains(&self.runs),
            Key::top("runs"),
            format!("must be from 2 to {}", limits::RUNS),
        )?;
        require(
            (1..=limits::HOSTS).contains(&self.hosts),
            Key::top("hosts"),
            format!("must be from 1 to {}", limits::HOSTS),
        )?;
        let timeout_fits = self.timeout.0.as_secs() >= 1 && self.timeout.0 <= limits::TIMEOUT;
        require(timeout_fits, Key::top("timeout"), "must be from 1s to 24h")?;
        require(
            self.diagnosis_runs() <= limits::DIAGNOSIS_RUNS,
            Key::top("budget").field("runs"),
            format!("may be at most {}", limits::DIAGNOSIS_RUNS),
        )?;
        validate_env(&self.env, &Key::top("env"))?;
        self.validate_toolchains()?;
        if let Some(both) = self.vary.require.iter().position(|factor| self.vary.skip.contains(factor)) {
            return Err((
                Key::top("vary").field("require").index(both),
                "a factor cannot be both skipped and required".into(),
            ));
        }
        for (index, waiver) in self.allow.iter().enumerate() {
            waiver.check().map_err(|(field, message)| (Key::top("allow").index(index).field(field), message))?;
        }
        if let Some(against) = &self.against {
            against.validate(&Key::top("against"), self.package.is_some())?;
            let is_unread = self.prepare.is_none() && !against.inputs.is_empty();
            require(!is_unread, Key::top("against").field("inputs"), "only `prepare` gets them, and there is none")?;
        }
        let validate = |source: &Source| source.validate(&Key::top("source"), place, self.package.is_some());
        self.source.as_ref().map_or(Ok(()), validate)
    }

    fn validate_build(&self) -> Checked {
        let Some(dockerfile) = &self.dockerfile else {
            let keys = [
                ("context", self.context.is_some()),
                ("target", self.target.is_some()),
                ("build_args", !self.build_args.is_empty()),
            ];
            keys.into_iter().try_for_each(|(key, is_set)| require(!is_set, Key::top(key), "needs `dockerfile`"))?;
            return at(Key::top("build"), check_command(&self.build));
        };
        at(Key::top("dockerfile"), check_command(dockerfile).map_err(|_| "must name a file".into()))?;
        let replaced = "`dockerfile` stands in for this key";
        require(self.build.is_empty(), Key::top("build"), replaced)?;
        require(
            self.artifacts.iter().all(|glob| glob.starts_with(image_build::FOLDER)),
            Key::top("artifacts"),
            replaced,
        )?;
        let has_image = self.toolchains.iter().any(|toolchain| toolchain.image.is_some());
        require(!has_image, Key::top("toolchain"), "a Dockerfile names its own images, so a toolchain cannot")?;
        at(Key::top("context"), self.context.as_deref().map_or(Ok(()), check_argument))?;
        at(Key::top("target"), self.target.as_deref().map_or(Ok(()), check_name))?;
        validate_env(&self.build_args, &Key::top("build_args"))
    }

    fn validate_artifacts(&self) -> Checked {
        let key = Key::top("artifacts");
        let count_fits = (1..=limits::ARTIFACT_GLOBS).contains(&self.artifacts.len());
        require(count_fits, key.clone(), format!("name from 1 to {} files, folders or globs", limits::ARTIFACT_GLOBS))?;
        for (index, pattern) in self.artifacts.iter().enumerate() {
            at(key.index(index), check_glob(pattern))?;
        }
        Ok(())
    }

    fn validate_toolchains(&self) -> Checked {
        let key = Key::top("toolchain");
        require(
            self.toolchains.len() <= limits::TOOLCHAINS,
            key.clone(),
            format!("at most {} are allowed", limits::TOOLCHAINS),
        )?;
        require(
            self.expect.is_none() || self.toolchains.len() > 1,
            Key::top("expect"),
            "needs two or more [[toolchain]] tables",
        )?;
        for (index, Toolchain { name, requires, image, env }) in self.toolchains.iter().enumerate() {
            let key = key.index(index);
            at(key.field("name"), check_name(name))?;
            let is_first = self.toolchains[..index].iter().all(|earlier| earlier.name != *name);
            require(is_first, key.field("name"), "another toolchain has this name")?;
            for (index, label) in requires.iter().enumerate() {
                at(key.field("requires").index(index), check_name(label))?;
            }
            at(key.field("image"), image.as_deref().map_or(Ok(()), |name| crate::image::full_name(name).map(drop)))?;
            validate_env(env, &key.field("env"))?;
        }
        Ok(())
    }
}

fn validate_env(env: &Variables, key: &Key) -> Checked {
    for (name, value) in env {
        let is_name = !name.is_empty() && !name.contains(['=', '\0']);
        require(is_name, key.field(name), "a variable's name cannot be empty or hold `=`")?;
        at(key.field(name), check_argument(&format!("{name}={value}")))?;
    }
    Ok(())
}

/// The rule for the name of a project, toolchain, label, team, token, worker or host.
pub fn check_name(name: &str) -> Result<(), String> {
    if name.trim().is_empty() || name.chars().count() > limits::NAME_CHARACTERS || name.contains(char::is_control) {
        return Err(format!("must be 1 to {} characters on one line", limits::NAME_CHARACTERS));
    }
    Ok(())
}

fn check_glob(pattern: &str) -> Result<(), String> {
    check_inner_path(pattern)?;
    artifact_glob(pattern).map(drop).map_err(|error| error.to_string())
}

fn check_command(command: &str) -> Result<(), String> {
    if command.trim().is_empty() { Err("the command is empty".into()) } else { check_argument(command) }
}

fn check_argument(text: &str) -> Result<(), String> {
    if text.len() > limits::COMMAND_BYTES || text.contains('\0') {
        return Err(format!("must be at most {} bytes, with no NUL", limits::COMMAND_BYTES));
    }
    Ok(())
}

/// A path that stays below the source folder and names something in it.
pub fn check_inner_path(path: &str) -> Result<(), String> {
    let parts = || Path::new(path).components().filter(|part| *part != Component::CurDir);
    if !parts().all(|part| matches!(part, Component::Normal(_))) {
        return Err(format!("{path:?} reaches outside the source folder; use a relative path with no `..`"));
    }
    if parts().next().is_none() || path.len() > 1024 || path.contains('\0') {
        return Err("must name something inside the source folder, in at most 1024 bytes".into());
    }
    Ok(())
}

pub(super) fn at(key: Key, checked: Result<(), String>) -> Checked {
    checked.map_err(|message| (key, message))
}

pub(super) fn require(holds: bool, key: Key, message: impl Into<String>) -> Checked {
    if holds { Ok(()) } else { Err((key, message.into())) }
}
