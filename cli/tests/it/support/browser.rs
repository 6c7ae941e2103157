//! Headless Chromium, through WebDriver.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::service::{answer, http_client};
use super::{Process, eventually, items, text};

pub struct Browser {
    session: String,
    _driver: Process,
}

impl Browser {
    pub fn start() -> Self {
        let driver = Command::new("chromedriver").arg("--port=0").stdout(Stdio::piped()).spawn();
        let mut driver = Process(driver.expect("this test needs chromedriver (Debian: chromium-driver)"));
        let mut lines = BufReader::new(driver.0.stdout.as_mut().unwrap()).lines().map(Result::unwrap);
        let port = lines
            .find_map(|line| Some(line.split_once("successfully on port ")?.1.trim_end_matches('.').to_owned()))
            .unwrap();
        let only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
        let wanted = json!({
            "goog:chromeOptions": { "args": ["--headless", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server", only_loopback] },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let sessions = format!("http://127.0.0.1:{port}/session");
        let opened =
            answer(http_client().post(&sessions).json(&json!({ "capabilities": { "alwaysMatch": wanted } }))).ok();
        Self { session: format!("{sessions}/{}", text(&opened["value"]["sessionId"])), _driver: driver }
    }

    pub fn visit(&self, url: &str) {
        self.command("url", json!({ "url": url }));
    }

    /// The text of each element that the selector matches, with its white space folded.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script =
            "return [...document.querySelectorAll(arguments[0])].map(e => e.innerText.replace(/\\s+/g, ' ').trim())";
        items(&self.command("execute/sync", json!({ "script": script, "args": [selector] })))
            .map(|found| text(found).into())
            .collect()
    }

    pub fn wait_for(&self, selector: &str, wanted: &str) {
        eventually(&format!("{selector} shows {wanted}"), || {
            self.texts(selector).iter().any(|found| found.contains(wanted)).then_some(())
        });
    }

    pub fn click(&self, selector: &str) {
        self.command(
            "execute/sync",
            json!({ "script": "document.querySelector(arguments[0]).click()", "args": [selector] }),
        );
    }

    pub fn fill(&self, selector: &str, value: &str) {
        self.command(
            "execute/sync",
            json!({ "script": "document.querySelector(arguments[0]).value = arguments[1]", "args": [selector, value] }),
        );
    }

    pub fn console_errors(&self) -> Vec<Value> {
        items(&self.command("se/log", json!({ "type": "browser" })))
            .filter(|entry| entry["level"] == "SEVERE")
            .cloned()
            .collect()
    }

    fn command(&self, route: &str, body: Value) -> Value {
        answer(http_client().post(format!("{}/{route}", self.session)).json(&body)).ok()["value"].take()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = http_client().delete(&self.session).send();
    }
}
