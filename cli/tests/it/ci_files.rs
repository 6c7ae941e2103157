//! The GitHub action and the GitLab job, with their own command lines run against a server.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::support::http_server::HttpServer;
use crate::support::service::Service;
use crate::support::{PROGRAM, folder, items, recipe, shell, stderr, text};

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Compiling would take minutes, so this `cargo` only notes how it was called and installs the program under test.
const CARGO: &str = r#"#!/bin/sh
echo "$PWD ${RUSTUP_TOOLCHAIN:-}" >> "$HOME/compiled"
while [ "$1" != --root ]; do shift; done
mkdir -p "$2/bin"; ln -s "$PROGRAM" "$2/bin/samebits""#;

type Variables = BTreeMap<String, String>;

struct Runner {
    service: Service,
    home: TempDir,
    releases: HttpServer,
    sha256: String,
}

impl Runner {
    fn start() -> Self {
        let home = folder(&[
            ("checkout/-steady/samebits.toml", &recipe("git describe --always --dirty --abbrev=12 > out", "")),
            ("checkout/faulty/samebits.toml", &recipe("uname -n > out", "budget.runs = 0")),
            ("bin/cargo", CARGO),
            ("bin/rustup", "#!/bin/sh"),
            ("release/bin/samebits", &format!("#!/bin/sh\nexec '{PROGRAM}' \"$@\"")),
        ]);
        let sha256 = shell(
            home.path(),
            "chmod +x bin/* release/bin/*; mkdir temp v1.2.3; (cd checkout; git init -q; git add .; git commit -qm one)
            tar czf v1.2.3/samebits-1.2.3-$(uname -m)-linux.tar.gz release; sha256sum v1.2.3/* | cut -c -64",
        );
        Self {
            service: Service::start_with(&["--workers", "1"]),
            releases: HttpServer::of_folder(home.path()),
            home,
            sha256,
        }
    }

    fn path(&self, name: &str) -> String {
        self.home.path().join(name).display().to_string()
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    fn bash(&self, script: &str, variables: &Variables) -> Output {
        let path = self.read("added-paths").replace('\n', ":") + &self.path("bin") + ":/usr/bin:/bin";
        let mut command = Command::new("bash");
        command.args(["-eo", "pipefail", "-c", script]).current_dir(self.path("checkout")).env_clear();
        command.envs([("PATH", &*path), ("HOME", &self.path("")), ("PROGRAM", PROGRAM), ("RUSTUP_TOOLCHAIN", "1.60")]);
        command.envs(variables).output().unwrap()
    }

    /// Runs the steps that have a script, and returns the last one's output. `context` has the value of each expression.
    fn github(&self, context: &[(&str, &str)]) -> Output {
        let token = self.service.token("submit", "default");
        let defaults = [("inputs.url", &*self.service.url), ("inputs.token", &token), ("inputs.token != ''", "true")];
        let evaluate = |expression: &str| {
            let expression = expression.trim_start_matches("${{ ").trim_end_matches(" }}");
            let is_it = |name: &str| expression == name || (name == "fork" && expression.contains("head.repo"));
            context.iter().chain(&defaults).find(|(name, _)| is_it(name)).map_or("", |(_, value)| value).to_owned()
        };
        shell(self.home.path(), "rm -f added-paths outputs");
        let files = [
            ("GITHUB_PATH", "added-paths"),
            ("GITHUB_OUTPUT", "outputs"),
            ("GITHUB_STEP_SUMMARY", "summary"),
            ("RUNNER_TEMP", "temp"),
        ];
        let mut last = None;
        for step in items(&yaml("action.yml")["runs"]["steps"]).filter(|step| step["run"].is_string()) {
            if let Some(condition) = step["if"].as_str() {
                let [_, operator, value] = condition.split(' ').collect::<Vec<_>>()[..] else { panic!("{condition}") };
                if self.read("outputs").contains(&format!("install={}\n", value.trim_matches('\'')))
                    != (operator == "==")
                {
                    continue;
                }
            }
            let mut variables: Variables =
                files.iter().map(|(name, file)| (name.to_string(), self.path(file))).collect();
            variables
                .extend([("GITHUB_REF".into(), "refs/heads/main".into()), ("GITHUB_ACTION_PATH".into(), ROOT.into())]);
            variables.extend(
                step["env"]
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(name, value)| (name.clone(), evaluate(text(value)))),
            );
            if !last.insert(self.bash(text(&step["run"]), &variables)).status.success() {
                break;
            }
        }
        last.unwrap()
    }

    fn gitlab(&self, given: &[(&str, &str)]) -> Output {
        let (job, token, checkout) =
            (&yaml("deploy/ci/gitlab.yml")["samebits"], self.service.token("submit", "default"), self.path("checkout"));
        let own = job["variables"].as_object().unwrap().iter().map(|(name, value)| (name.as_str(), text(value)));
        let defaults = [
            ("SAMEBITS_URL", &*self.service.url),
            ("SAMEBITS_TOKEN", &token),
            ("CI_COMMIT_REF_NAME", "main"),
            ("CI_PROJECT_DIR", &checkout),
        ];
        let variables =
            own.chain(defaults).chain(given.iter().copied()).map(|(name, value)| (name.into(), value.into()));
        self.bash(&items(&job["script"]).map(text).collect::<Vec<_>>().join("\n"), &variables.collect())
    }
}

fn yaml(file: &str) -> Value {
    let convert = "import json, sys, yaml; json.dump(yaml.safe_load(sys.stdin), sys.stdout)";
    serde_json::from_str(&shell(Path::new(ROOT), &format!("/usr/bin/python3 -c '{convert}' < {file}"))).unwrap()
}

fn assert_ends(output: &Output, status: i32, printed: &str) {
    let stdout = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.code() == Some(status) && stdout.contains(printed),
        "{}\n{stdout}{}",
        output.status,
        stderr(output)
    );
}

#[test]
fn the_github_action_installs_submits_and_skips_a_fork() {
    let runner = Runner::start();
    assert_ends(&runner.github(&[("inputs.path", "-steady")]), 0, "Reproducible");
    assert_ends(&runner.github(&[("inputs.path", "faulty")]), 1, "Nondeterministic");
    assert_eq!(runner.read("compiled"), format!("{} {}\n", runner.path("temp"), env!("CARGO_PKG_RUST_VERSION")));
    assert!(runner.read("summary").contains("Nondeterministic"));

    shell(runner.home.path(), "rm -r temp/samebits compiled");
    let releases = format!("{}/files", runner.releases.url);
    let release = |sha256: &str| {
        runner.github(&[
            ("inputs.path", "-steady"),
            ("inputs.version", "1.2.3"),
            ("inputs.releases", &releases),
            ("inputs.sha256", sha256),
        ])
    };
    assert_ends(&release(&"0".repeat(64)), 1, "FAILED");
    assert_ends(&release(&runner.sha256), 0, "Reproducible");

    assert_ends(
        &runner.github(&[("inputs.token != ''", "false"), ("fork", "true")]),
        0,
        "::notice::samebits was skipped",
    );
    assert_ends(&runner.github(&[("inputs.token != ''", "false")]), 2, "'token' is empty");
    assert_eq!(runner.read("compiled"), "");
}

#[test]
fn the_gitlab_job_installs_submits_and_skips_a_fork() {
    let runner = Runner::start();
    let repository = runner.path("checkout");
    for (recipe, status, verdict) in [("-steady", 0, "Reproducible"), ("faulty", 1, "Nondeterministic")] {
        assert_ends(
            &runner.gitlab(&[("SAMEBITS_RECIPE", recipe), ("SAMEBITS_REPOSITORY", &repository)]),
            status,
            verdict,
        );
    }
    let compiled = runner.read("compiled");
    assert!(
        compiled.lines().count() == 1 && !compiled.contains(&repository) && !compiled.contains("1.60"),
        "{compiled}"
    );
    assert!(runner.read("checkout/samebits.xml").contains("<failure"));

    let releases = format!("{}/files", runner.releases.url);
    let release = |sha256: &str| {
        runner.gitlab(&[
            ("SAMEBITS_RECIPE", "-steady"),
            ("SAMEBITS_VERSION", "1.2.3"),
            ("SAMEBITS_RELEASES", &releases),
            ("SAMEBITS_SHA256", sha256),
        ])
    };
    assert_ends(&release(&"0".repeat(64)), 1, "FAILED");
    assert_ends(&release(&runner.sha256), 0, "Reproducible");

    let fork =
        [("SAMEBITS_TOKEN", ""), ("CI_MERGE_REQUEST_SOURCE_PROJECT_ID", "2"), ("CI_MERGE_REQUEST_PROJECT_ID", "1")];
    assert_ends(&runner.gitlab(&fork), 0, "samebits was skipped");
}
