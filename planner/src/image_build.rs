//! Gets a Dockerfile ready to build: reads it, and resolves its base images.

use std::rc::Rc;

use samebits_dockerfile::{Dockerfile, build_command, unpinned};
use samebits_model::image::{self, Image};
use samebits_model::image_build::{ImageBuild, in_source};
use samebits_model::task::{Failure, Needs, Outcome, Tracing, Work};
use samebits_model::text::list;

use crate::build_spec::{BuildSpec, BuildStop, DATE_WITHOUT_COMMIT};
use crate::check_state::CompletedTask;
use crate::job::Job;
use crate::task_cache::{TaskCache, request_all};
use crate::task_key;

#[derive(Clone)]
pub struct ReadDockerfile {
    /// Its path in the source.
    name: String,
    pub parsed: Rc<Dockerfile>,
    pub bases: Vec<Image>,
}

impl ReadDockerfile {
    pub fn unpinned_note(&self) -> Option<String> {
        let found: Vec<_> =
            unpinned(&self.parsed).iter().map(|(line, what)| format!("{what} ({}:{line})", self.name)).collect();
        (!found.is_empty())
            .then(|| format!("These are not pinned, so a later build may get other bytes: {}.", found.join("; ")))
    }

    /// Adds the line, where the builder's last words tell it.
    pub fn locate(&self, failure: Failure) -> Failure {
        let last_words = failure.log_tail.trim_end().lines().last().unwrap_or_default();
        let place = match (self.parsed.quoted_in(last_words), self.parsed.first_here_document()) {
            (Some(run), _) => format!(", at {}:{}", self.name, run.line),
            (None, Some(run)) => format!("; {}:{} has a here-document, which takes buildah 1.33", self.name, run.line),
            (None, None) => String::new(),
        };
        Failure { message: format!("{}{place}", failure.message), ..failure }
    }
}

impl<'e> BuildSpec<'e> {
    pub(crate) fn with_dockerfile(mut self, tasks: &TaskCache<'e>, build: &ImageBuild) -> Result<Self, BuildStop> {
        let failed = |message| BuildStop::Failed(Failure::new(message));
        let inside = |key: &str, path: &str| {
            in_source(self.subdir.as_deref(), path.as_ref())
                .ok_or_else(|| failed(format!("`{key}` names {path:?}, which lies outside the source")))
        };
        inside("context", &build.context)?;
        let (name, snapshot) = (inside("dockerfile", &build.dockerfile)?, self.snapshot.sha256);
        let path = name.clone();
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
        let read = ReadDockerfile { name, parsed: dockerfile.into(), bases: Vec::new() };
        self.dockerfile = Some(read.clone());
        self.keep_to_hosts_allowing(tasks, &full_names);
        let bases = request_all(full_names.into_iter().map(|name| self.resolve(tasks, name, true)))?;

        // A study compares commits, whose dates would change every layer.
        let date = match tasks.state.job {
            Job::Check { .. } => self.held.printed_date.map_or(DATE_WITHOUT_COMMIT, |date| date.timestamp()),
            _ => DATE_WITHOUT_COMMIT,
        };
        Ok(Self {
            command: build_command(build, &read.parsed, date),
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
