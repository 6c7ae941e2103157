use anyhow::Context;
use axum::response::{IntoResponse, Redirect, Response};
use samebits_model::project::{NewProject, Repository, Settings};
use samebits_model::recipe::{FILE_NAME, Recipe, Syntax};
use samebits_web::Form;
use samebits_web::project::{ConnectPage, SettingsPage};
use serde_json::json;

use super::forms::{self, Entered};
use super::{PageRequest, project, secrets};
use crate::auth::{Admin, Caller};
use crate::deletion;
use crate::error::Result;
use crate::projects::access::{Access, Managed, Readable};
use crate::projects::{self, settings};

pub async fn show(page_request: PageRequest, Readable(project): Readable) -> Result<Response> {
    page(&page_request, &project, to_form(&settings::load(&page_request.pool, project.id).await?)?).await
}

pub async fn save(page_request: PageRequest, Managed(project): Managed, Entered(form): Entered) -> Result<Response> {
    match async {
        settings::save(&mut *page_request.pool.acquire().await?, project.id, &from_form(&form)?, project.caller.actor())
            .await
    }
    .await
    {
        Ok(()) => Ok(Redirect::to(&format!("/projects/{}/settings?saved=yes", project.id)).into_response()),
        Err(error) => page(&page_request, &project, forms::refused(form, error)?).await,
    }
}

pub async fn delete(page_request: PageRequest, Managed(project): Managed) -> Result<Redirect> {
    deletion::project(&page_request, project.team, project.id, project.caller.actor()).await?;
    Ok(Redirect::to(&page_request.viewer(&project.caller, project.team).await?.to("/projects")))
}

pub async fn connect_form(page_request: PageRequest, Admin(caller): Admin) -> Result<Response> {
    connect_page(&page_request, &caller, to_form(&Settings::default())?).await
}

pub async fn connect(page_request: PageRequest, Admin(caller): Admin, Entered(form): Entered) -> Result<Response> {
    let connected = async {
        let wanted = NewProject { name: form.get("name").trim().into(), settings: from_form(&form)? };
        projects::connect(&page_request, &caller, &wanted).await
    };
    match connected.await {
        Ok(created) => {
            let project = Access { id: created.project.id, team: caller.team, caller };
            secrets::page(&page_request, &project, Some(created.hook), Form::default()).await
        }
        Err(error) => connect_page(&page_request, &caller, forms::refused(form, error)?).await,
    }
}

async fn page(page_request: &PageRequest, project: &Access, form: Form) -> Result<Response> {
    let (viewer, listed) = project::frame(page_request, project).await?;
    let has_badge = settings::load(&page_request.pool, project.id).await?.public_badge;
    let page = SettingsPage {
        viewer,
        listed,
        form,
        badge_url: has_badge.then(|| page_request.link(&format!("/badges/{}", project.id))),
    };
    forms::answer(&page.form, &page)
}

async fn connect_page(page_request: &PageRequest, caller: &Caller, form: Form) -> Result<Response> {
    let page = ConnectPage { viewer: page_request.viewer(caller, caller.team).await?, form };
    forms::answer(&page.form, &page)
}

fn from_form(form: &Form) -> Result<Settings> {
    let globs = |name| form.get(name).split_whitespace().collect::<Vec<_>>();
    let repository = form.filled("repository.url").map(|url| {
        json!({
            "forge": form.get("repository.forge"),
            "url": url,
            "api_url": form.filled("repository.api_url"),
            "path": form.filled("repository.path"),
            "branches": globs("repository.branches"),
            "tags": globs("repository.tags"),
            "forks": form.filled("repository.forks").is_some(),
            "comments": form.filled("repository.comments").is_some(),
            "recipe_path": form.filled("repository.recipe_path").unwrap_or(FILE_NAME),
        })
    });
    let trusted_ci = form.has_any("trusted_ci.").then(|| json!({ "issuer": form.get("trusted_ci.issuer").trim(), "repository": form.get("trusted_ci.repository").trim() }));
    let settings = forms::body(json!({
        "trusted_ci": trusted_ci,
        "repository": repository,
        "default_branch": form.get("default_branch").trim(),
        "schedule": form.filled("schedule"),
        "bisect_regressions": form.filled("bisect_regressions").is_some(),
        "public_badge": form.filled("public_badge").is_some(),
    }))?;
    let recipe = form.filled("recipe").map(|_| form.get("recipe").as_bytes());
    Ok(Settings { recipe: recipe.map(|text| Recipe::parse(text, Syntax::of(text))).transpose()?, ..settings })
}

fn to_form(settings: &Settings) -> Result<Form> {
    let blank = || forms::body::<Repository>(json!({ "forge": "github", "url": "" }));
    let repository = settings.repository.clone().map_or_else(blank, Ok)?;
    let recipe = settings.recipe.as_ref().map(toml::to_string).transpose().context("cannot write the recipe")?;
    let (issuer, trusted_repository) =
        settings.trusted_ci.clone().map(|trusted| (trusted.issuer, trusted.repository)).unwrap_or_default();
    let tick = |is_set| if is_set { "yes".into() } else { String::new() };
    Ok(Form::new([
        ("repository.forge", json!(repository.forge).as_str().unwrap_or_default().into()),
        ("repository.url", repository.url),
        ("repository.api_url", repository.api_url.unwrap_or_default()),
        ("repository.path", repository.path.unwrap_or_default()),
        ("repository.branches", repository.branches.join(" ")),
        ("repository.tags", repository.tags.join(" ")),
        ("repository.forks", tick(repository.forks)),
        ("repository.comments", tick(repository.comments)),
        ("trusted_ci.issuer", issuer),
        ("trusted_ci.repository", trusted_repository),
        ("repository.recipe_path", repository.recipe_path),
        ("default_branch", settings.default_branch.clone()),
        ("schedule", settings.schedule.map(|every| every.to_string()).unwrap_or_default()),
        ("bisect_regressions", tick(settings.bisect_regressions)),
        ("public_badge", tick(settings.public_badge)),
        ("recipe", recipe.unwrap_or_default()),
    ]))
}
