//! The source that a package is rebuilt from: the user's, the purl's, or else the one that it names itself.

use samebits_model::package::{Ecosystem, Facts, Purl, Release, python_name};
use samebits_model::recipe::{Recipe, Source, check_git_url};
use samebits_model::task::TagSearch;

/// Forges whose repositories are always `HOST/OWNER/NAME`.
const FORGES: [&str; 3] = ["github.com", "codeberg.org", "bitbucket.org"];

pub fn source(recipe: &Recipe, purl: &Purl, release: &Release) -> Result<Source, String> {
    let mut source = given(recipe, purl);
    match &release.facts {
        Facts::Wheel(_) if source.origin().is_some() => {}
        Facts::Wheel(_) if source.rev.is_some() => {
            return Err("a revision needs a repository; give --repository".into());
        }
        Facts::Wheel(facts) => {
            let archive = facts.source_archive.as_ref();
            let archive = archive.ok_or("this release has no source archive; give its repository with --repository")?;
            (source.url, source.sha256) = (Some(archive.url.clone()), Some(archive.sha256));
        }
        Facts::Crate(facts) => {
            if source.origin().is_none() {
                let named =
                    facts.repository.as_deref().ok_or("the crate names no repository; give one with --repository")?;
                let unusable = |why| format!("the crate's repository, {named}, {why}; give another with --repository");
                source.git = Some(repository_url(named).map_err(unusable)?);
            }
            if source.git.is_some() {
                source.rev = source.rev.or(facts.commit.clone());
                source.subdir = source.subdir.or(facts.folder.clone());
            }
        }
    }
    if source.git.is_some() && source.rev.is_none() {
        let unknown = format!("the repository has no tag for version {}; give the commit with --rev", purl.version);
        source.rev = Some(release.tag.clone().ok_or(unknown)?);
    }
    Ok(source)
}

/// Whether the user chose the revision, and not the package.
pub fn is_rev_given(recipe: &Recipe, purl: &Purl) -> bool {
    given(recipe, purl).rev.is_some()
}

/// Why a commit that only the package vouches for is not built, if no branch or tag leads to it.
pub fn unreachable_commit(commit: &str) -> String {
    format!(
        "the crate names a commit that is on no branch or tag, as a fork's would be. If you trust it, give --rev {commit}"
    )
}

pub fn tag_search(recipe: &Recipe, purl: &Purl) -> TagSearch {
    let source = given(recipe, purl);
    match source.git.clone() {
        _ if source.rev.is_some() => TagSearch::Nowhere,
        Some(url) => TagSearch::Repository(url),
        None if source.origin().is_none() && purl.ecosystem == Ecosystem::Cargo => TagSearch::OwnRepository,
        None => TagSearch::Nowhere,
    }
}

fn given(recipe: &Recipe, purl: &Purl) -> Source {
    let mut source = recipe.source.clone().unwrap_or_default();
    if source.origin().is_none() {
        source.git = purl.repository.clone();
    }
    if source.git.is_some() || source.origin().is_none() {
        source.rev = source.rev.or(purl.rev.clone());
    }
    source
}

/// What git can clone, from a manifest's link, which often leads to a folder on a forge.
pub fn repository_url(link: &str) -> Result<String, String> {
    let link = link.trim().trim_start_matches("git+");
    let link = link.split(['#', '?']).next().unwrap_or(link).split("/-/").next().unwrap_or(link).trim_end_matches('/');
    let parts: Vec<_> = link.split('/').collect();
    let is_on_forge = parts.get(2).is_some_and(|host| FORGES.contains(&host.trim_start_matches("www.")));
    let url = if is_on_forge { parts[..parts.len().min(5)].join("/") } else { link.into() };
    check_git_url(&url).map(|()| url)
}

/// Such as `v1.2`, `name-1.2` or `name/v1.2`. In a repository of several packages, one with the name is the surer.
pub fn release_tag<'t>(purl: &Purl, tags: impl IntoIterator<Item = &'t str>) -> Option<&'t str> {
    let numbers = |version: &str| -> Vec<String> {
        version.split(['.', '_', '-']).map(|part| part.parse::<u64>().map_or(part.into(), |n| n.to_string())).collect()
    };
    let rank = |tag: &str| {
        let starts = tag.char_indices().map(|(at, _)| at);
        let prefix = starts.filter(|at| numbers(&tag[*at..]) == numbers(&purl.version)).map(|at| &tag[..at]).next()?;
        let prefix = python_name(&prefix.trim_end_matches(['v', 'V']).replace(['/', '@'], "-"));
        [&*python_name(&purl.name), "", "release", "rel", "version"].iter().position(|known| *known == prefix)
    };
    tags.into_iter().filter_map(|tag| Some((rank(tag)?, tag))).min().map(|(_, tag)| tag)
}
