//! The dashboard in Chromium, and the API that gives what it shows.

mod check;
mod forms;
mod history;
mod safety;
mod studies;

use serde_json::Value;

use crate::support::browser::Browser;
use crate::support::{items, text};

fn names(location: &Value) -> Vec<&str> {
    items(location).map(|place| text(&place["name"])).collect()
}

fn assert_clean_console(browser: &Browser) {
    assert_eq!(browser.console_errors(), [] as [Value; 0]);
}

/// Chromium reports the status of a refused form as an error of its own. Nothing else may be there.
fn assert_only_refusal(browser: &Browser) {
    let errors = browser.console_errors();
    assert!(errors.len() == 1 && text(&errors[0]["message"]).contains("status of 422"), "{errors:?}");
}
