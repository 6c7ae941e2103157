use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::response::{Html, IntoResponse, Redirect, Response};
use samebits_model::ids::CheckId;
use samebits_model::study::{Bisection, Experiment, StudyKind};
use samebits_web::Form;
use samebits_web::study::{ARMS, NewStudyPage, StudiesPage};
use serde_json::{Map, Value, json};

use super::forms::{self, Entered};
use super::{PageRequest, render};
use crate::app::App;
use crate::auth::{Caller, Reader, Submitter};
use crate::checks::{self, Check, list, read};
use crate::driver;
use crate::error::{Error, Result};
use crate::extract::{Path, Query};
use crate::history;
use crate::paging::Paging;

/// A check that the caller may study. It is found before any of the body is read.
pub struct Subject(Caller, Check);

impl FromRequestParts<App> for Subject {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &App) -> Result<Self> {
        let Submitter(caller) = Submitter::from_request_parts(parts, app).await?;
        let Path::<CheckId>(id) = Path::from_request_parts(parts, app).await?;
        let check = checks::find(&app.pool, &caller, id).await?;
        Ok(Self(caller, check))
    }
}

pub async fn list(
    page_request: PageRequest,
    Reader(caller): Reader,
    Query(paging): Query<Paging>,
) -> Result<Html<String>> {
    let studies = checks::studies::list(&page_request, caller.team, None, &paging).await?;
    render(&StudiesPage { viewer: page_request.viewer(&caller, caller.team).await?, studies })
}

pub async fn experiment_form(page_request: PageRequest, subject: Subject) -> Result<Response> {
    let form = Form::new([
        ("experiment.runs", Experiment::default_runs().to_string()),
        ("experiment.variable", Experiment::default_variable()),
    ]);
    page(&page_request, &subject, StudyKind::Experiment, form).await
}

/// From the last pass to the check's own commit.
pub async fn bisection_form(page_request: PageRequest, subject: Subject) -> Result<Response> {
    let good = history::pass_before(&page_request.pool, subject.1.id).await?.and_then(|pass| pass.commit);
    let form = Form::new([
        ("bisection.good", good.unwrap_or_default()),
        ("bisection.bad", list::summary(&page_request.pool, subject.1.id).await?.commit.unwrap_or_default()),
        ("bisection.rate", Bisection::default_rate().to_string()),
        ("bisection.confidence", Bisection::default_confidence().to_string()),
    ]);
    page(&page_request, &subject, StudyKind::Bisection, form).await
}

pub async fn start_experiment(page_request: PageRequest, subject: Subject, Entered(form): Entered) -> Result<Response> {
    start(&page_request, &subject, StudyKind::Experiment, experiment(&form), form).await
}

pub async fn start_bisection(page_request: PageRequest, subject: Subject, Entered(form): Entered) -> Result<Response> {
    start(&page_request, &subject, StudyKind::Bisection, bisection(&form), form).await
}

async fn start(
    page_request: &PageRequest,
    subject: &Subject,
    kind: StudyKind,
    study: Result<Value>,
    form: Form,
) -> Result<Response> {
    let Subject(caller, check) = subject;
    let started = async {
        driver::studies::start(
            page_request,
            caller,
            forms::body(json!({ "check": check.id, kind.to_string(): study? }))?,
        )
        .await
    };
    match started.await {
        Ok(id) => Ok(Redirect::to(&format!("/checks/{id}")).into_response()),
        Err(error) => page(page_request, subject, kind, forms::refused(form, error)?).await,
    }
}

async fn page(
    page_request: &PageRequest,
    Subject(caller, check): &Subject,
    kind: StudyKind,
    form: Form,
) -> Result<Response> {
    let page = NewStudyPage {
        viewer: page_request.viewer(caller, check.team).await?,
        check: list::summary(&page_request.pool, check.id).await?,
        recipe: read::recipe(&page_request.pool, *check).await?,
        kind,
        form,
    };
    forms::answer(&page.form, &page)
}

fn experiment(form: &Form) -> Result<Value> {
    let arms: Vec<_> = (1..=ARMS).map(|number| arm(form, number)).collect::<Result<_>>()?;
    Ok(json!({
        "arms": arms.into_iter().flatten().collect::<Vec<_>>(),
        "flags": form.get("experiment.flags").split_whitespace().collect::<Vec<_>>(),
        "variable": form.get("experiment.variable").trim(),
        "runs": number(form, "experiment.runs")?,
    }))
}

/// `None` if all of its fields were left empty.
fn arm(form: &Form, number: usize) -> Result<Option<Value>> {
    let field = |key: &str| format!("arm-{number}-{key}");
    let variable = |line: &str| {
        let (name, value) =
            line.split_once('=').ok_or_else(|| Error::invalid(&field("env"), "each line must be NAME=value"))?;
        Ok((name.into(), value.into()))
    };
    let env: Map<_, _> = form.lines(&field("env")).into_iter().map(variable).collect::<Result<_>>()?;
    // A browser ends each line with CRLF, whatever was typed, and git takes no patch whose last line has no end.
    let text = |key| form.filled(&field(key)).map(|_| form.get(&field(key)).replace("\r\n", "\n"));
    let patch = text("patch").map(|patch| if patch.ends_with('\n') { patch } else { patch + "\n" });
    let arm = json!({
        "name": form.filled(&field("name")).map_or_else(|| format!("arm {number}"), String::from),
        "env": env,
        "build": text("build"),
        "toolchain": form.filled(&field("toolchain")),
        "rev": form.filled(&field("rev")),
        "patch": patch,
    });
    Ok(form.has_any(&field("")).then_some(arm))
}

fn bisection(form: &Form) -> Result<Value> {
    Ok(json!({
        "good": form.get("bisection.good").trim(),
        "bad": form.get("bisection.bad").trim(),
        "changed": form.filled("bisection.changed"),
        "toolchain": form.filled("bisection.toolchain"),
        "rate": number(form, "bisection.rate")?,
        "confidence": number(form, "bisection.confidence")?,
    }))
}

fn number(form: &Form, name: &str) -> Result<serde_json::Number> {
    form.get(name).trim().parse().map_err(|_| Error::invalid(name, "must be a number"))
}
