//! Calls the API of a project's forge.

use anyhow::{Context, anyhow};
use reqwest::{Method, RequestBuilder};
use samebits_model::ids::ProjectId;
use samebits_model::project::{Forge, Repository};
use url::Url;

use crate::app::App;
use crate::projects::{secrets, settings};

pub struct ForgeApi<'a> {
    pub app: &'a App,
    pub project: ProjectId,
    repository: Repository,
    token: String,
}

impl<'a> ForgeApi<'a> {
    pub async fn of(app: &'a App, project: ProjectId) -> anyhow::Result<Self> {
        let repository =
            settings::load(&app.pool, project).await?.repository.context("the project has no repository")?;
        let token = secrets::forge_token(app, project).await?.context("the project has no FORGE_TOKEN")?;
        Ok(Self { app, project, repository, token })
    }

    pub fn is_gitlab(&self) -> bool {
        self.repository.forge == Forge::GitLab
    }

    /// `route` has the segments after those that name the repository.
    pub fn request(&self, method: Method, route: &[&str]) -> anyhow::Result<RequestBuilder> {
        let scheme = if matches!(self.repository.forge, Forge::Gitea | Forge::Forgejo) { "token" } else { "Bearer" };
        let request = self.app.outbound.request(method, &endpoint(&self.repository, route)?)?;
        Ok(request.header("authorization", format!("{scheme} {}", self.token)))
    }
}

fn endpoint(repository: &Repository, route: &[&str]) -> anyhow::Result<Url> {
    let clone = Url::parse(&repository.url)?;
    let server = if clone.scheme() == "git" {
        format!("https://{}", clone.host_str().unwrap_or_default())
    } else {
        clone.origin().ascii_serialization()
    };
    let base = repository.api_url.clone().unwrap_or_else(|| match repository.forge {
        Forge::GitHub if clone.host_str() == Some("github.com") => "https://api.github.com".into(),
        Forge::GitHub => format!("{server}/api/v3"),
        Forge::GitLab => format!("{server}/api/v4"),
        Forge::Gitea | Forge::Forgejo => format!("{server}/api/v1"),
    });
    let path = repository.path.as_deref().unwrap_or_else(|| clone.path().trim_matches('/').trim_end_matches(".git"));
    // GitLab takes the whole path as one segment.
    let place = if repository.forge == Forge::GitLab {
        vec!["projects", path]
    } else {
        ["repos"].into_iter().chain(path.split('/')).collect()
    };
    let mut url = Url::parse(&base)?;
    url.path_segments_mut().map_err(|()| anyhow!("{base} has no path"))?.pop_if_empty().extend(place).extend(route);
    Ok(url)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_forges_endpoint_follows_from_the_clone_url() {
        let cases = [
            ("github", "https://github.com/acme/tally.git", "https://api.github.com/repos/acme/tally/statuses/c0"),
            (
                "github",
                "https://git.example.org/acme/tally",
                "https://git.example.org/api/v3/repos/acme/tally/statuses/c0",
            ),
            (
                "gitlab",
                "https://gitlab.com/acme/tools/tally.git",
                "https://gitlab.com/api/v4/projects/acme%2Ftools%2Ftally/statuses/c0",
            ),
            (
                "forgejo",
                "https://example.org:3000/acme/tally/",
                "https://example.org:3000/api/v1/repos/acme/tally/statuses/c0",
            ),
        ];
        for (forge, url, expected) in cases {
            let repository = serde_json::from_value(json!({ "forge": forge, "url": url })).unwrap();
            assert_eq!(endpoint(&repository, &["statuses", "c0"]).unwrap().as_str(), expected);
        }
    }
}
