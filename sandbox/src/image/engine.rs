//! Docker or Podman, which finds, pulls and exports images. It never runs one.

use std::ffi::OsStr;
use std::io::{self, Seek};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use samebits_model::image::{self, Image, Parts};
use samebits_model::task_error::TaskError;
use samebits_model::text::readable;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::task_io::TaskIo;

const POLL: Duration = Duration::from_millis(20);
const PATIENCE: Duration = Duration::from_secs(3600);

pub struct Engine<'a> {
    pub program: &'a Path,
    pub task_io: &'a TaskIo,
}

/// An image that the engine holds.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct LocalImage {
    id: String,
    pub size: u64,
    repo_tags: Option<Vec<String>>,
    repo_digests: Option<Vec<String>>,
    config: Option<Config>,
    /// Only Docker's containerd store gives one.
    descriptor: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Config {
    env: Option<Vec<String>>,
}

/// What the engine printed, or its complaint.
type Answer = Result<String, String>;

const PASSING_TROUBLES: [&str; 10] = [
    "toomanyrequests",
    "too many requests",
    "service unavailable",
    "bad gateway",
    "internal server error",
    "timeout",
    "connection re",
    "temporary failure",
    "server misbehaving",
    "no space left",
];

impl Engine<'_> {
    /// Docker if it is on PATH, and else Podman.
    pub fn default_program() -> PathBuf {
        let path = std::env::var_os("PATH").unwrap_or_default();
        if std::env::split_paths(&path).any(|folder| folder.join("docker").is_file()) { "docker" } else { "podman" }
            .into()
    }

    pub fn ensure_answers(&self) -> Result<()> {
        self.must(["images", "--quiet", "--filter", "reference=samebits-none"]).map(drop)
    }

    /// What a name stands for now.
    pub fn resolve(&self, name: &str) -> Result<Image, TaskError> {
        let Parts { repository, digest, .. } = Parts::of(name);
        if let Some(digest) = digest {
            return Ok(Image { name: name.into(), digest: digest.into() });
        }
        let mut held = self.inspect(name)?;
        // A pull would replace an image that was built here by a stranger's of the same name.
        if held.as_ref().map_or(Ok(true), |held| self.is_from_registry(held, repository))? {
            match self.ask(["pull", "--quiet", name])? {
                Ok(_) => held = self.inspect(name)?,
                Err(complaint) if held.is_some() => {
                    self.task_io
                        .note(&format!("using the copy of {name} that is here, since the pull failed: {complaint}"));
                }
                Err(complaint) => return self.unavailable(name, &complaint),
            }
        }
        let held = held.with_context(|| format!("{name} is gone after its pull"))?;
        let digest = held.digest_in(repository).unwrap_or_else(|| held.full_id());
        if !image::is_digest(&digest) {
            return Err(anyhow!("the engine gives {name} the digest {digest:?}").into());
        }
        Ok(Image { name: name.into(), digest })
    }

    fn is_from_registry(&self, held: &LocalImage, repository: &str) -> Result<bool> {
        let Some(digest) = held.digest_in(repository) else { return Ok(false) };
        // The containerd store gives every image a digest, so the registry is asked. A pull by digest moves no tag.
        Ok(held.descriptor.is_none() || self.ask(["pull", "--quiet", &format!("{repository}@{digest}")])?.is_ok())
    }

    pub fn obtain(&self, image: &Image) -> Result<LocalImage, TaskError> {
        let (reference, repository) = (image.reference(), Parts::of(&image.name).repository);
        if let Some(held) = self.inspect(&reference)? {
            return Ok(held);
        }
        // An id alone could name any image here, also one that the operator does not allow.
        if let Some(held) = self.inspect(&image.digest)?.filter(|held| held.names_in(repository).next().is_some()) {
            return Ok(held);
        }
        if let Err(complaint) = self.ask(["pull", "--quiet", &reference])? {
            return self.unavailable(&reference, &complaint);
        }
        Ok(self.inspect(&reference)?.with_context(|| format!("{reference} is gone after its pull"))?)
    }

    /// Writes the image's files as one tar, by way of a container that is never started.
    pub fn export(&self, image: &LocalImage, archive: &Path) -> Result<()> {
        let container = self.must(["create", "--network", "none", "--entrypoint", "/none", &image.id])?;
        let exported = self.must([OsStr::new("export"), "--output".as_ref(), archive.as_ref(), container.as_ref()]);
        Engine { task_io: &TaskIo::default(), ..*self }.must(["rm", "--volumes", &container])?;
        exported.map(drop)
    }

    /// Writes the image as one archive, with its layers and settings.
    pub fn save(&self, image: &LocalImage, archive: &Path) -> Result<()> {
        self.must([OsStr::new("save"), "--output".as_ref(), archive.as_ref(), image.id.as_ref()]).map(drop)
    }

    fn inspect(&self, name: &str) -> Result<Option<LocalImage>> {
        let Ok(json) = self.ask(["image", "inspect", name])? else { return Ok(None) };
        Ok(serde_json::from_str::<Vec<LocalImage>>(&json)
            .context("cannot read the engine's account of an image")?
            .pop())
    }

    fn unavailable<T>(&self, name: &str, complaint: &str) -> Result<T, TaskError> {
        self.ensure_answers()?;
        // An engine tells why only in words.
        let (message, said) = (format!("cannot pull the image {name}: {complaint}"), complaint.to_lowercase());
        if PASSING_TROUBLES.iter().any(|words| said.contains(words)) {
            Err(anyhow!(message).into())
        } else {
            Err(TaskError::failed(message))
        }
    }

    fn must<const N: usize>(&self, arguments: [impl AsRef<OsStr>; N]) -> Result<String> {
        self.ask(arguments)?.or_else(|complaint| bail!("{} failed: {complaint}", self.program.display()))
    }

    fn ask<const N: usize>(&self, arguments: [impl AsRef<OsStr>; N]) -> Result<Answer> {
        let (mut output, mut errors, program) = (tempfile::tempfile()?, tempfile::tempfile()?, self.program.display());
        let mut command = Command::new(self.program);
        command.args(arguments).stdin(Stdio::null()).stdout(output.try_clone()?).stderr(errors.try_clone()?);
        let mut child = (command.process_group(0).spawn())
            .with_context(|| format!("cannot start {program}; images need Docker or Podman, which --engine names"))?;
        let deadline = Instant::now() + PATIENCE;
        let status = loop {
            if let Some(status) = child.try_wait()? {
                break status;
            }
            if self.task_io.is_stopped() || Instant::now() > deadline {
                child.kill().and_then(|()| child.wait())?;
                bail!("{program} was stopped before it answered");
            }
            thread::sleep(POLL);
        };
        output.rewind().and_then(|()| errors.rewind())?;
        Ok(match status.success() {
            true => Ok(io::read_to_string(output)?.trim().into()),
            false => Err(readable(io::read_to_string(errors)?.trim().lines().last().unwrap_or_default().as_bytes())),
        })
    }
}

impl LocalImage {
    /// Each as `NAME=value`.
    pub fn variables(&self) -> &[String] {
        self.config.as_ref().and_then(|config| config.env.as_deref()).unwrap_or_default()
    }

    fn full_id(&self) -> String {
        format!("sha256:{}", self.id.trim_start_matches("sha256:"))
    }

    /// Podman gives a digest to what was built here too, under the registry `localhost`, but nobody can pull that.
    fn digest_in(&self, repository: &str) -> Option<String> {
        let mut names = self.names_in(repository).filter(|_| !repository.starts_with("localhost/"));
        names.find_map(|name| Some(Parts::of(&name).digest?.into()))
    }

    fn names_in(&self, repository: &str) -> impl Iterator<Item = String> {
        let names = self.repo_digests.iter().chain(&self.repo_tags).flatten();
        names
            .filter_map(|name| image::full_name(name).ok())
            .filter(move |name| Parts::of(name).repository == repository)
    }
}
