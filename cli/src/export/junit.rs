//! JUnit XML: one case for the check as a whole, and one for each root difference.

use std::path::Path;

use anyhow::Result;
use askama::Template;
use samebits_model::difference::Difference;
use samebits_model::report::Report;
use samebits_model::section::breadcrumb;
use samebits_model::text::readable;

use crate::status::Status;

#[derive(Template)]
#[template(path = "junit.xml")]
struct Suite<'a> {
    project: &'a str,
    cases: Vec<Case>,
}

struct Case {
    name: String,
    /// `failure`, `error` or `skipped`; none for a pass.
    element: Option<&'static str>,
    message: String,
    detail: String,
}

pub fn write(file: &Path, report: &Report) -> Result<()> {
    let element = match Status::of(report) {
        Status::Same => None,
        Status::Different => Some("failure"),
        Status::Trouble | Status::BuildFailed | Status::Inconclusive => Some("error"),
    };
    let log = report.failure.iter().map(|failure| failure.log_tail.clone());
    let detail = log.chain(report.warnings.clone()).chain(report.url.clone()).collect::<Vec<_>>().join("\n");
    let mut cases = vec![Case { name: "verdict".into(), element, message: report.summary.clone(), detail }];
    cases.extend(report.roots().filter(|_| report.package.is_none()).map(|root| match report.waiver_of(root) {
        Some(waiver) => {
            Case { element: Some("skipped"), message: format!("Waived: {}", waiver.reason), ..case(root, "") }
        }
        None => case(root, ""),
    }));
    let given = report.given_roots();
    cases.extend(given.map(|root| case(root, "given file: ")));
    // XML cannot hold control characters, even escaped.
    Ok(std::fs::write(file, readable(Suite { project: &report.project, cases }.render()?.as_bytes()) + "\n")?)
}

fn case(root: &Difference, prefix: &str) -> Case {
    Case {
        name: format!("{prefix}{} ({})", breadcrumb(&root.location), root.cause),
        element: Some("failure"),
        message: root.summary.clone(),
        detail: format!("- {}\n+ {}\n{}", root.a.shown(), root.b.shown(), root.remedy.as_deref().unwrap_or_default()),
    }
}

impl Suite<'_> {
    fn count(&self, element: &str) -> usize {
        self.cases.iter().filter(|case| case.element == Some(element)).count()
    }
}
