//! Gets a Dockerfile ready to build: reads it, and resolves its base images.

use std::path::Path;

use samebits_dockerfile::{Dockerfile, build_command, unpinned};
use samebits_model::image::{self, Image};
use samebits_model::image_build::ImageBuild;
use samebits_model::task::{Failure, Needs, Outcome, Tracing, Work};
use samebits_model::text::list;

use crate::build_spec::{BuildSpec, BuildStop, DATE_WITHOUT_COMMIT};
use crate::check_state::CompletedTask;
use crate::job::Job;
use crate::task_cache::{TaskCache, request_all};
use crate::task_key;

#[derive(Clone, Default)]
pub struct ReadDockerfile {
    pub has_bases: bool,
    pub bases: Vec<Image>,
    pub needs_network: bool,
    /// Each in words, with its place.
    pub unpinned: Vec<String>,
}

impl<'e> BuildSpec<'e> {
    pub(crate) fn with_dockerfile(mut self, tasks: &TaskCache<'e>, build: &ImageBuild) -> Result<Self, BuildStop> {
        let failed = |message| BuildStop::Failed(Failure::new(message));
        let (name, snapshot) = (&build.dockerfile, self.snapshot.sha256);
        let path = Path::new(self.subdir.as_deref().unwrap_or_default()).join(name).to_string_lossy().into_owned();
        let key = format!("read/{snapshot}/{}", task_key::quoted(&path));
        let done = tasks.request(key, || (Needs::default(), Work::ReadFile { snapshot, path }))?;
        let Outcome::Read { text } = &done.result.outcome else {
            return Err(BuildStop::Failed(done.failure().unwrap_or_else(|| Failure::new("the worker read no file"))));
        };
        let dockerfile = Dockerfile::parse(text, build.target.as_deref(), &build.build_args)
            .map_err(|error| failed(format!("{name}: {error}")))?;

        let full_names = dockerfile
            .bases
            .iter()
            .map(|base| image::full_name(&base.name).map_err(|error| failed(format!("{name}:{}: {error}", base.line))));
        let full_names = full_names.collect::<Result<Vec<_>, _>>()?;
        let read = ReadDockerfile {
            has_bases: !full_names.is_empty(),
            bases: Vec::new(),
            needs_network: dockerfile.needs_network(),
            unpinned: unpinned(&dockerfile).into_iter().map(|(line, what)| format!("{what} ({name}:{line})")).collect(),
        };
        self.dockerfile = Some(read.clone());
        self.keep_to_hosts_allowing(tasks, &full_names);
        let bases = request_all(full_names.into_iter().map(|name| self.resolve(tasks, name, true)))?;

        // A study compares commits, whose dates would change every layer.
        let date = match tasks.state.job {
            Job::Check { .. } => self.held.printed_date.map_or(DATE_WITHOUT_COMMIT, |date| date.timestamp()),
            _ => DATE_WITHOUT_COMMIT,
        };
        Ok(Self {
            command: build_command(build, &dockerfile, date),
            dockerfile: Some(ReadDockerfile { bases, ..read }),
            ..self
        })
    }

    /// A Dockerfile's steps cannot run outside their builder, so their inputs are not worth keeping.
    pub(crate) fn usable_tracing(&self) -> Tracing {
        if self.tracing == Tracing::Inputs && self.dockerfile.is_some() { Tracing::Hashes } else { self.tracing }
    }
}

/// In words, the first package of which the two runs downloaded different versions.
pub fn upstream_change(a: &CompletedTask, b: &CompletedTask) -> Option<String> {
    a.result.coverage.packages.iter().find_map(|(name, before)| {
        let after = b.result.coverage.packages.get(name).filter(|after| *after != before)?;
        Some(format!("the package {name} changed upstream between two runs, from {} to {}", list(before), list(after)))
    })
}
