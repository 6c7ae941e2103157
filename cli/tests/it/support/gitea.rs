//! A real Gitea on loopback, which is also an OpenID provider. Tests that use it begin with `on_gitea_`,
//! by which `scripts/test` leaves them out where it is missing.

use std::process::{Command, Stdio};

use reqwest::Method;
use reqwest::blocking::RequestBuilder;
use serde_json::Value;
use tempfile::TempDir;

use super::service::{answer, http_client};
use super::{Process, eventually, folder, free_port, stderr};

pub const USER: &str = "maintainer";
pub const PASSWORD: &str = "password-4417";

pub struct Gitea {
    pub url: String,
    pub token: String,
    _process: Process,
    _home: TempDir,
}

impl Gitea {
    pub fn start() -> Self {
        let port = free_port();
        let url = format!("http://127.0.0.1:{port}");
        let settings = format!(
            "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n\
             [server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\nROOT_URL = {url}\nDISABLE_SSH = true\nOFFLINE_MODE = true\n\
             [webhook]\nALLOWED_HOST_LIST = loopback\n[cron.update_checker]\nENABLED = false\n"
        );
        let home = folder(&[("custom/conf/app.ini", &settings)]);
        let gitea = |arguments: &str| {
            let mut command = Command::new("gitea");
            command.arg("--work-path").arg(home.path()).args(arguments.split(' ')).env("HOME", home.path());
            command
        };
        let run = |arguments: &str| {
            let output = gitea(arguments)
                .output()
                .expect("this test needs `gitea` on PATH; scripts/install-tools gitea installs it");
            assert!(output.status.success(), "{arguments}: {}", stderr(&output));
            String::from_utf8(output.stdout).unwrap()
        };
        run("migrate");
        run(&format!("admin user create --admin --username {USER} --password {PASSWORD} --email {USER}@example.org"));
        let token = run(&format!("admin user generate-access-token --username {USER} --scopes all --raw"));
        let process = Process(gitea("web").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("Gitea answers", || http_client().get(format!("{url}/api/healthz")).send().ok());
        Self { url, token: token.trim().lines().last().unwrap().into(), _process: process, _home: home }
    }

    pub fn get(&self, route: &str) -> Value {
        answer(self.request(Method::GET, route)).ok()
    }

    pub fn post(&self, route: &str, body: Value) -> Value {
        answer(self.request(Method::POST, route).json(&body)).ok()
    }

    fn request(&self, method: Method, route: &str) -> RequestBuilder {
        http_client()
            .request(method, format!("{}/api/v1/{route}", self.url))
            .header("authorization", format!("token {}", self.token))
    }
}
