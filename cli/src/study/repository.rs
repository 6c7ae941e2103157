//! Copies commits out of the user's repository, which is only ever read.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use samebits_executor::folder;
use samebits_model::digest::Digest;
use samebits_model::study::UploadedRepository;
use samebits_sandbox::tree::Scratch;

use crate::source::git::{Git, git, resolve};

/// Each of `revs` may be anything that git understands, such as `HEAD~20`, and is replaced by its commit.
pub fn upload(
    folder: &Path,
    revs: Vec<&mut String>,
    scratch: &Path,
    keep: impl Fn(&Path) -> Result<Digest>,
) -> Result<UploadedRepository> {
    let place = |question| git(folder, &["rev-parse", question]).text();
    let origin =
        place("--absolute-git-dir").with_context(|| format!("{} is not in a git repository", folder.display()))?;
    let mut wanted = Vec::new();
    for rev in revs {
        let commit = resolve(folder, rev)?;
        wanted.push(format!("{commit}:refs/heads/{commit}-wanted"));
        *rev = git(folder, &["rev-parse", "--short=12", &commit]).text()?;
    }

    let own = Scratch::inside(scratch)?;
    let (copy, archive) = (own.path().join("repository"), own.path().join("repository.tar.zst"));
    let format = format!("--object-format={}", place("--show-object-format")?);
    git(own.path(), &["init", "--quiet", "--bare", "--template=", &format, "repository"]).run()?;
    let fetch = git(&copy, &["fetch", "--quiet", "--update-shallow", "--no-write-fetch-head", "--", &origin]);
    wanted.iter().fold(fetch.env("GIT_DIR", "."), Git::arg).run()?;
    if folder.join(place("--git-common-dir")?).join("lfs/objects").is_dir() {
        // It fails if any LFS file is missing here. Then only the commits that have that file cannot be checked out.
        let _ = git(&copy, &["lfs", "fetch", "--all", &format!("file://{origin}")]).env("GIT_DIR", ".").run();
        let _ = fs::remove_dir_all(copy.join("lfs/logs"));
    }
    folder::pack_whole(&copy, &archive)?;
    let subdir = Some(place("--show-prefix")?.trim_end_matches('/').to_owned()).filter(|subdir| !subdir.is_empty());
    Ok(UploadedRepository { upload: keep(&archive)?, subdir })
}
