//! Checks out one commit of a repository on this machine, for a `[source]` whose `git` is a path.

use std::path::Path;

use anyhow::{Context, Result};

use super::checkout::Checkout;
use super::git::{git, resolve};

/// `to` is a new or empty folder.
pub fn clone_at(repository: &Path, rev: &str, to: &Path) -> Result<()> {
    let repository =
        repository.canonicalize().with_context(|| format!("cannot read the repository {}", repository.display()))?;
    let commit = resolve(&repository, rev)?;
    git(&repository, &["clone", "--quiet", "--shared", "--no-checkout", "--template=", "--", "."]).arg(to).run()?;
    git(to, &["checkout", "--quiet", "--detach", &commit]).run()?;
    for (path, commit) in Checkout::read(to)?.submodules() {
        // The user's own copy needs no network, and may have commits that were never pushed.
        let own = repository.join(path);
        if own.join(".git").exists() && resolve(&own, &commit).is_ok() {
            clone_at(&own, &commit, &to.join(path))?;
        } else {
            git(to, &["submodule", "update", "--quiet", "--init", "--recursive", "--"]).arg(path).run()?;
        }
    }
    Ok(())
}
