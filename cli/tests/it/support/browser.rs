//! Headless Chromium, through WebDriver.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::service::{Service, answer, http_client};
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
            "goog:chromeOptions": { "args": ["--headless", "--window-size=1280,900", "--no-sandbox", "--disable-dev-shm-usage", "--no-proxy-server", only_loopback] },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let sessions = format!("http://127.0.0.1:{port}/session");
        let opened =
            answer(http_client().post(&sessions).json(&json!({ "capabilities": { "alwaysMatch": wanted } }))).ok();
        Self { session: format!("{sessions}/{}", text(&opened["value"]["sessionId"])), _driver: driver }
    }

    pub fn signed_in(service: &Service) -> Self {
        let browser = Self::start();
        browser.visit(&service.sign_in_link);
        browser
    }

    pub fn visit(&self, url: &str) {
        self.command("url", json!({ "url": url }));
    }

    /// The text of each element that the selector matches, with its white space folded.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let script = "return [...document.querySelectorAll(arguments[0])].map(e => (e.innerText ?? e.textContent).replace(/\\s+/g, ' ').trim())";
        items(&self.command("execute/sync", json!({ "script": script, "args": [selector] })))
            .map(|found| text(found).into())
            .collect()
    }

    pub fn wait_for(&self, selector: &str, wanted: &str) {
        eventually(&format!("{selector} shows {wanted}"), || {
            self.texts(selector).iter().any(|found| found.contains(wanted)).then_some(())
        });
    }

    /// As a user does, so the element must be in sight. A live page may replace it meanwhile, and then this tries again.
    pub fn click(&self, selector: &str) {
        eventually(&format!("a click on {selector}"), || self.act(selector, "click", json!({})));
    }

    /// Types into an element, or chooses the file at this path.
    pub fn type_into(&self, selector: &str, keys: &str) {
        eventually(&format!("typing into {selector}"), || self.act(selector, "value", json!({ "text": keys })));
    }

    pub fn accept_question(&self) {
        self.command("alert/accept", json!({}));
    }

    /// The value of a JavaScript expression, once it has settled.
    pub fn evaluate(&self, expression: &str) -> Value {
        self.command("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    pub fn clipboard(&self) -> String {
        self.command("permissions", json!({ "descriptor": { "name": "clipboard-read" }, "state": "granted" }));
        text(&self.evaluate("navigator.clipboard.readText()")).into()
    }

    pub fn act_as_phone(&self) {
        let screen = json!({ "width": 390, "height": 800, "deviceScaleFactor": 1, "mobile": false });
        self.command("goog/cdp/execute", json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": screen }));
    }

    pub fn fill(&self, selector: &str, value: &str) {
        self.command(
            "execute/sync",
            json!({ "script": "document.querySelector(arguments[0]).value = arguments[1]", "args": [selector, value] }),
        );
    }

    /// Those since the last call.
    pub fn console_errors(&self) -> Vec<Value> {
        items(&self.command("se/log", json!({ "type": "browser" })))
            .filter(|entry| entry["level"] == "SEVERE")
            .cloned()
            .collect()
    }

    fn act(&self, selector: &str, action: &str, body: Value) -> Option<()> {
        let attempt = |route: &str, body: Value| {
            let mut answered = answer(http_client().post(format!("{}/{route}", self.session)).json(&body));
            (answered.status == 200).then(|| answered.body["value"].take())
        };
        let found = attempt("element", json!({ "using": "css selector", "value": selector }))?;
        attempt(&format!("element/{}/{action}", text(found.as_object()?.values().next()?)), body).map(drop)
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
