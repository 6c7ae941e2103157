//! The variables that a job starts with. Nothing of the worker's own environment gets in unless it is named here.

use std::env;
use std::path::PathBuf;

use samebits_model::factor::Factor;
use samebits_model::plan::Plan;
use samebits_model::recipe::{Variables, pinning_variable};

use super::{Job, JobDirs, NetworkPolicy, Sandbox, mounts};

const PROXY_VARIABLES: [&str; 6] = ["http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];

/// A job's folders, by the names that the job knows them by.
pub struct Folders {
    pub source: PathBuf,
    pub home: PathBuf,
    pub tmpdir: PathBuf,
    pub var_tmp: PathBuf,
}

impl Folders {
    pub fn new(dirs: &JobDirs, plan: &Plan, is_isolated: bool) -> Self {
        if is_isolated {
            Self {
                source: plan.build_path().into(),
                home: plan.home().into(),
                tmpdir: plan.tmpdir().into(),
                var_tmp: "/var/tmp".into(),
            }
        } else {
            Self { source: dirs.source(), home: dirs.home(), tmpdir: dirs.tmpdir(), var_tmp: dirs.var_tmp() }
        }
    }
}

pub fn variables(sandbox: &Sandbox, job: &Job, folders: &Folders) -> Variables {
    let plan = &job.plan;
    let (mut variables, path) = match &job.image {
        Some(image) => (image.variables.clone(), image.path()),
        None => (sandbox.allowlist.variables.clone(), sandbox.path()),
    };
    let mut set = |name: &str, value: &str| variables.insert(name.into(), value.into());
    set("PATH", &plan.path(path));
    set("HOME", &folders.home.to_string_lossy());
    set("TMPDIR", &folders.tmpdir.to_string_lossy());
    set("SHELL", if plan.varies(Factor::Shell) { "/bin/bash" } else { "/bin/sh" });
    if sandbox.isolate {
        set("GIT_CONFIG_SYSTEM", mounts::GIT_SETTINGS);
    }
    set("USER", plan.user().name);
    set("LOGNAME", plan.user().name);
    set("TZ", plan.timezone());
    if pinning_variable(&job.env, Factor::Locale).is_none() {
        set("LANG", plan.locale().language);
        set("LC_COLLATE", plan.locale().collation);
    }
    if let Some((_, value)) = plan.extra_environment() {
        set("SAMEBITS_EXTRA", value);
    }
    for (name, value) in plan.terminal_variables() {
        set(name, value);
    }
    if let Some(tunables) = plan.heap_tunables() {
        set("GLIBC_TUNABLES", tunables);
    }
    if job.network && matches!(sandbox.network, NetworkPolicy::Host) {
        variables.extend(PROXY_VARIABLES.iter().filter_map(|name| Some((name.to_string(), env::var(name).ok()?))));
    }
    if job.downloads {
        variables.extend(sandbox.registries.variables.clone());
    }
    variables.extend(job.env.clone());
    variables
}
