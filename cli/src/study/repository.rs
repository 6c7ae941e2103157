//! Copies commits out of the user's repository, which is only ever read.

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use samebits_model::digest::Digest;
use samebits_model::study::UploadedRepository;
use samebits_worker::folder;
use samebits_worker::tree::Scratch;

/// Each of `revs` may be anything that git understands, such as `HEAD~20`, and is replaced by its commit.
pub fn upload(
    folder: &Path,
    revs: Vec<&mut String>,
    scratch: &Path,
    keep: impl Fn(&Path) -> Result<Digest>,
) -> Result<UploadedRepository> {
    let place = |question| git(folder, &["rev-parse", question]);
    let origin =
        place("--absolute-git-dir").with_context(|| format!("{} is not in a git repository", folder.display()))?;
    let mut wanted = Vec::new();
    for rev in revs {
        let commit =
            git(folder, &["rev-parse", "--quiet", "--verify", "--end-of-options", &format!("{rev}^{{commit}}")]);
        let commit = commit.ok().with_context(|| format!("the repository has no commit called {rev}"))?;
        wanted.push(format!("{commit}:refs/heads/{commit}-wanted"));
        *rev = git(folder, &["rev-parse", "--short=12", &commit])?;
    }

    let own = Scratch::inside(scratch)?;
    let (copy, archive) = (own.path().join("repository"), own.path().join("repository.tar.zst"));
    let format = format!("--object-format={}", place("--show-object-format")?);
    git(own.path(), &["init", "--quiet", "--bare", "--template=", &format, "repository"])?;
    let fetch = ["--git-dir=.", "fetch", "--quiet", "--update-shallow", "--", &origin];
    git(&copy, &fetch.into_iter().chain(wanted.iter().map(String::as_str)).collect::<Vec<_>>())?;
    folder::pack_whole(&copy, &archive)?;
    let subdir = Some(place("--show-prefix")?.trim_end_matches('/').to_owned()).filter(|subdir| !subdir.is_empty());
    Ok(UploadedRepository { upload: keep(&archive)?, subdir })
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new("git")
        .args(arguments)
        .current_dir(folder)
        .stdin(Stdio::null())
        .output()
        .context("cannot run git")?;
    ensure!(output.status.success(), "git: {}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').into())
}
