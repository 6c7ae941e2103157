//! How a project fits into a team's CI.

use chrono::{DateTime, NaiveDate, Utc};
use globset::Glob;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::api::Project;
use crate::difference::Cause;
use crate::ids::WaiverId;
use crate::recipe::{
    FILE_NAME, Recipe, Timeout, Waiver, check_git_url, check_http_url, check_inner_path, check_revision,
};

/// The project's secret that fetches its source: a git password, or a download's bearer token.
pub const SOURCE_TOKEN: &str = "SOURCE_TOKEN";
/// The project's secret that sets commit statuses and writes comments. No worker ever gets it.
pub const FORGE_TOKEN: &str = "FORGE_TOKEN";

pub const GITHUB_PULL_REQUESTS: &str = "refs/pull/";
pub const GITLAB_MERGE_REQUESTS: &str = "refs/merge-requests/";
/// GitHub's queue tests each commit on a branch `BASE/pr-NUMBER-HASH` below this.
pub const MERGE_QUEUE: &str = "refs/heads/gh-readonly-queue/";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct Settings {
    pub repository: Option<Repository>,
    /// What schedules check and the badge shows.
    pub default_branch: String,
    /// For commits with no recipe of their own, and for schedules.
    pub recipe: Option<Recipe>,
    /// How often to check again, such as `24h`.
    pub schedule: Option<Timeout>,
    /// Shows the latest verdict to anyone who has the badge's URL.
    pub public_badge: bool,
    /// Bisects from the last good commit when a check of a git source regresses.
    pub bisect_regressions: bool,
    /// Lets a repository's CI jobs submit this project with no stored token.
    pub trusted_ci: Option<TrustedCi>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TrustedCi {
    /// Who signs the jobs' tokens, such as `https://token.actions.githubusercontent.com` or `https://gitlab.com`.
    pub issuer: String,
    /// Its path, such as `acme/tally`, or its number.
    pub repository: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Repository {
    pub forge: Forge,
    /// What git clones.
    pub url: String,
    /// The base of the forge's API. Left out, it is worked out from `url`.
    #[serde(default)]
    pub api_url: Option<String>,
    /// The name that the API knows, such as `owner/repo`. Left out, the path of `url`.
    #[serde(default)]
    pub path: Option<String>,
    /// Globs of the branches whose pushes, and the pull requests against which, are checked.
    #[serde(default = "everything")]
    pub branches: Vec<String>,
    #[serde(default = "everything")]
    pub tags: Vec<String>,
    /// Checks pull requests from forks too. They never get the project's secrets.
    #[serde(default)]
    pub forks: bool,
    /// Keeps one comment on each pull request that has something to tell.
    #[serde(default = "yes")]
    pub comments: bool,
    #[serde(default = "default_recipe_path")]
    pub recipe_path: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Forge {
    GitHub,
    GitLab,
    Gitea,
    Forgejo,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    pub name: String,
    #[serde(default)]
    pub settings: Settings,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreatedProject {
    #[serde(flatten)]
    pub project: Project,
    pub hook: Hook,
}

/// What to enter in the forge's webhook settings.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Hook {
    pub url: String,
    /// Shown this once.
    pub secret: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewHook {
    /// For a forge that makes the secret itself. Left out, we make one.
    pub secret: Option<String>,
}

/// What came of a forge's hook.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HookReceipt {
    pub check: Option<crate::api::Accepted>,
    /// Why no check was started.
    pub ignored: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SecretValue {
    pub value: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SecretName {
    pub name: String,
    pub updated_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWaiver {
    /// A glob for each level, from the artifact inwards.
    pub location: Vec<String>,
    #[serde(default)]
    pub cause: Option<Cause>,
    pub reason: String,
    /// The last day, in UTC, on which it holds.
    pub until: NaiveDate,
    /// Who answers for it. Left out, the holder of the token.
    #[serde(default)]
    pub owner: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct StoredWaiver {
    pub id: WaiverId,
    #[serde(flatten)]
    pub waiver: Waiver,
    pub owner: String,
    pub created_at: DateTime<Utc>,
}

/// Why a check was started.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Trigger {
    pub kind: TriggerKind,
    /// Such as `refs/heads/main` or `refs/pull/7/head`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#ref: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub commit: Option<String>,
    /// For a push, the commit that the ref had.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub before: Option<String>,
    /// For a pull request.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base_branch: Option<String>,
    /// For a merge request on GitLab, the branch that it comes from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub head_branch: Option<String>,
    #[serde(default)]
    pub from_fork: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TriggerKind {
    #[default]
    Submission,
    Push,
    PullRequest,
    Schedule,
}

impl NewWaiver {
    pub fn waiver(&self) -> Waiver {
        Waiver {
            location: self.location.clone(),
            cause: self.cause,
            reason: self.reason.clone(),
            until: Some(self.until),
        }
    }
}

impl Trigger {
    /// A commit in a merge queue counts as one.
    pub fn is_pull_request(&self) -> bool {
        let prefixes = [GITHUB_PULL_REQUESTS, GITLAB_MERGE_REQUESTS, MERGE_QUEUE];
        self.r#ref.as_ref().is_some_and(|name| prefixes.iter().any(|prefix| name.starts_with(prefix)))
    }

    pub fn pull_request_number(&self) -> Option<i64> {
        let name = self.r#ref.as_ref()?;
        let rest = name.strip_prefix(GITHUB_PULL_REQUESTS).or(name.strip_prefix(GITLAB_MERGE_REQUESTS))?;
        rest.split('/').next()?.parse().ok()
    }
}

impl Settings {
    /// An error names the field. The stored recipe is checked on its own, by [`Recipe::parse`].
    pub fn check(&self) -> Result<(), (&'static str, String)> {
        check_revision(&self.default_branch).map_err(|message| ("default_branch", message))?;
        if self.default_branch.starts_with("refs/") {
            return Err(("default_branch", "must be the short name, such as main".into()));
        }
        if self.schedule.is_some_and(|every| !(60..=366 * 86_400).contains(&every.0.as_secs())) {
            return Err(("schedule", "must be from 1m to 366d".into()));
        }
        if let Some(trusted) = &self.trusted_ci {
            check_http_url(&trusted.issuer).map_err(|message| ("trusted_ci.issuer", message))?;
            if !trusted.repository.contains('/') && trusted.repository.parse::<u64>().is_err() {
                return Err(("trusted_ci.repository", "must be a path such as acme/tally, or a number".into()));
            }
        }
        let Some(repository) = &self.repository else { return Ok(()) };
        check_git_url(&repository.url).map_err(|message| ("repository.url", message))?;
        repository
            .api_url
            .as_deref()
            .map_or(Ok(()), check_http_url)
            .map_err(|message| ("repository.api_url", message))?;
        repository.path.as_deref().map_or(Ok(()), check_inner_path).map_err(|message| ("repository.path", message))?;
        check_inner_path(&repository.recipe_path).map_err(|message| ("repository.recipe_path", message))?;
        for (field, globs) in [("repository.branches", &repository.branches), ("repository.tags", &repository.tags)] {
            if globs.len() > 100 || globs.iter().any(|glob| glob.len() > 255) {
                return Err((field, "may hold 100 globs of 255 bytes".into()));
            }
            globs.iter().try_for_each(|glob| Glob::new(glob).map(drop)).map_err(|error| (field, error.to_string()))?;
        }
        Ok(())
    }

    pub fn default_ref(&self) -> String {
        format!("refs/heads/{}", self.default_branch)
    }
}

impl Repository {
    /// Whether the filters take in a full ref, such as `refs/tags/v1`.
    pub fn watches(&self, full_ref: &str) -> bool {
        [("refs/heads/", &self.branches), ("refs/tags/", &self.tags)].into_iter().any(|(prefix, globs)| {
            let matches =
                |name| globs.iter().any(|glob| Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(name)));
            full_ref.strip_prefix(prefix).is_some_and(matches)
        })
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            repository: None,
            default_branch: "main".into(),
            recipe: None,
            schedule: None,
            public_badge: false,
            bisect_regressions: false,
            trusted_ci: None,
        }
    }
}

fn yes() -> bool {
    true
}

fn everything() -> Vec<String> {
    vec!["*".into()]
}

fn default_recipe_path() -> String {
    FILE_NAME.into()
}
