use axum::response::{IntoResponse, Redirect, Response};
use samebits_model::recipe::{Recipe, Source, Syntax};
use samebits_web::Form;
use samebits_web::team::{ComparePage, SubmitPage};
use serde_json::json;

use super::PageRequest;
use super::forms::{self, Entered};
use crate::auth::{Caller, Submitter};
use crate::driver;
use crate::driver::start::{self, Submission};
use crate::error::{Error, Result};

/// It has a fault, so that a first check has something to show.
const SAMPLE: &str = r#"name = "hello"
build = "cc -g -o hello hello.c"
artifacts = ["hello"]

[source.files]
"hello.c" = """
#include <stdio.h>
int main(void) { return puts("Hello") < 0; }
"""
"#;

pub async fn recipe_form(page_request: PageRequest, Submitter(caller): Submitter) -> Result<Response> {
    recipe_page(&page_request, &caller, Form::new([("recipe", SAMPLE.into())])).await
}

pub async fn recipe(
    page_request: PageRequest,
    Submitter(caller): Submitter,
    Entered(form): Entered,
) -> Result<Response> {
    match async { start::start(&page_request, caller.team, &Submission::new(from_form(&form)?, &caller.name)).await }
        .await
    {
        Ok(check) => Ok(Redirect::to(&format!("/checks/{check}")).into_response()),
        Err(error) => recipe_page(&page_request, &caller, forms::refused(form, error)?).await,
    }
}

pub async fn files_form(page_request: PageRequest, Submitter(caller): Submitter) -> Result<Response> {
    files_page(&page_request, &caller, Form::default()).await
}

pub async fn files(
    page_request: PageRequest,
    Submitter(caller): Submitter,
    Entered(form): Entered,
) -> Result<Response> {
    let file = |side| form.filled(side).ok_or_else(|| Error::invalid(side, "choose a file"));
    let started = async {
        let wanted = forms::body(json!({ "a": file("a")?, "b": file("b")?, "name": form.filled("name") }))?;
        driver::comparisons::start(&page_request, &caller, &wanted).await
    };
    match started.await {
        Ok(id) => Ok(Redirect::to(&format!("/comparisons/{id}")).into_response()),
        Err(error) => files_page(&page_request, &caller, forms::refused(form, error)?).await,
    }
}

fn from_form(form: &Form) -> Result<Recipe> {
    let text = form.get("recipe").as_bytes();
    let recipe = Recipe::parse(text, Syntax::of(text))?;
    let Some(upload) = form.filled("source.upload") else { return Ok(recipe) };
    if recipe.source.is_some() {
        return Err(Error::invalid("source.upload", "the recipe has a [source] already; remove one of the two"));
    }
    let upload = Some(upload.parse().map_err(|error| Error::invalid("source.upload", error))?);
    Ok(Recipe { source: Some(Source { upload, ..Source::default() }), ..recipe })
}

async fn recipe_page(page_request: &PageRequest, caller: &Caller, form: Form) -> Result<Response> {
    let page = SubmitPage { viewer: page_request.viewer(caller, caller.team).await?, form };
    forms::answer(&page.form, &page)
}

async fn files_page(page_request: &PageRequest, caller: &Caller, form: Form) -> Result<Response> {
    let page = ComparePage { viewer: page_request.viewer(caller, caller.team).await?, form };
    forms::answer(&page.form, &page)
}
