//! From a forge's hook to a commit status and an alert.

use reqwest::Method;
use serde_json::json;

use crate::support::forge::{Forge, started};
use crate::support::receiver::{Receiver, standard_signature};
use crate::support::service::{Service, answer};
use crate::support::{eventually, items, recipe, text};

pub fn service(workers: &str) -> Service {
    Service::start_with(&["--workers", workers, "--host-network", "--webhook-allow", "127.0.0.0/8"])
}

#[test]
fn a_new_fault_alerts_once_and_its_fix_recovers() {
    let service = service("2");
    let (mut forge, receiver) = (Forge::connect(&service, "github", true), Receiver::subscribe(&service, json!({})));
    let push = |files: &[(&str, &str)]| {
        let commit = forge.commit("main", files);
        let check = forge.push("main", &commit);
        service.ended(&check);
        (text(&forge.status(&commit)["state"]).to_owned(), commit, check)
    };
    let build = "cc -O2 -DHOST=\"\\\"$(uname -n)\\\"\" -c about.c -o out";
    let (steady, stamped) = ("const char about[32] = \"tally\";", "const char about[32] = \"tally on \" HOST;");

    let (state, good, _) = push(&[("samebits.toml", &recipe(build, "")), ("about.c", steady)]);
    assert_eq!((state.as_str(), receiver.types(&service).len()), ("success", 0));

    let (state, bad, check) = push(&[("about.c", stamped)]);
    assert_eq!((state.as_str(), receiver.types(&service)), ("failure", vec!["project.regressed".into()]));
    let alert = &receiver.settled(&service)[0]["data"];
    assert_eq!(
        (&alert["project"], &alert["commit"], &alert["last_good_commit"]),
        (&json!("github"), &json!(bad), &json!(good))
    );
    assert_eq!((&alert["url"], &forge.status(&bad)["target_url"]), (&service.report(&check)["url"], &alert["url"]));
    let finding = &alert["findings"][0];
    assert_eq!(
        ["artifact", "section", "impact", "cause"].map(|key| text(&finding[key])),
        ["out", ".rodata", "data", "hostname"]
    );
    assert!(
        text(&finding["a"]).contains("alder")
            && text(&finding["b"]).contains("birch-22")
            && finding["remedy"].is_string()
    );

    let (state, ..) = push(&[(
        "about.c",
        &format!("const char first[64] = \"unrelated\"; int more(void) {{ return 1; }}\n{stamped}"),
    )]);
    assert_eq!((state.as_str(), receiver.types(&service).len()), ("failure", 1));
    let (state, ..) = push(&[("samebits.toml", &recipe(build, "vary.skip = ['hostname']"))]);
    assert_eq!((state.as_str(), receiver.types(&service).len()), ("success", 1), "covering less is no recovery");

    let (state, ..) = push(&[("samebits.toml", &recipe(build, "")), ("about.c", steady)]);
    assert_eq!(
        (state.as_str(), receiver.types(&service)),
        ("success", vec!["project.regressed".into(), "project.recovered".into()])
    );

    let badge = || answer(service.anonymous(Method::GET, &format!("/badges/{}", forge.project)));
    assert_eq!(badge().status, 404);
    forge.settings["public_badge"] = json!(true);
    forge.save_settings();
    assert!(
        text(&answer(service.anonymous(Method::GET, &format!("/badges/{}", forge.project))).ok())
            .contains(">reproducible<")
    );
}

#[test]
fn every_forge_is_verified_filtered_deduplicated_and_told() {
    let service = service("0");
    for kind in ["github", "gitlab", "gitea", "forgejo"] {
        let forge = Forge::connect(&service, kind, false);
        let (old, new) = (forge.commit("main", &[]), forge.commit("main", &[]));
        let push = |name: &str, commit: &str, secret: &str| {
            forge.hook(forge.push_event(), &json!({ "ref": name, "after": commit }).to_string(), secret)
        };
        assert_eq!(push("refs/heads/main", &old, "wrong").status, 401, "{kind}");
        assert_eq!(forge.hook(forge.push_event(), "not JSON", "wrong").status, 401);
        assert_eq!(forge.hook(forge.push_event(), "not JSON", &forge.secret).status, 400);

        let superseded = started(push("refs/heads/main", &old, &forge.secret));
        assert_eq!(forge.status(&old)["state"], "pending");
        let ignored = [
            push("refs/heads/main", &old, &forge.secret),
            push("refs/heads/other", &old, &forge.secret),
            push("refs/tags/nightly", &old, &forge.secret),
            push("refs/heads/main", &"0".repeat(40), &forge.secret),
            forge.hook("ping", "{}", &forge.secret),
            forge.pull_request(1, &new, true),
        ];
        assert!(ignored.iter().all(|answer| answer.status == 200 && answer.body["ignored"].is_string()), "{kind}");
        let (other_branch, latest) = (forge.push("topic/a", &new), forge.push("main", &new));
        assert_eq!(
            [superseded, other_branch, latest].map(|check| service.report(&check)["state"].take()),
            ["cancelled", "queued", "queued"]
        );
        assert_eq!(forge.status(&old)["state"], if kind == "gitlab" { "canceled" } else { "error" });
    }
}

#[test]
fn forms_annotated_tags_large_bodies_and_standard_signatures_are_understood() {
    let service = service("0");
    let (github, gitlab) = (Forge::connect(&service, "github", false), Forge::connect(&service, "gitlab", false));
    let commit = github.commit("main", &[]);
    let payload = json!({ "ref": "refs/tags/v1", "after": "a".repeat(40), "head_commit": { "id": commit, "message": "x".repeat(5 << 20) } });
    let form =
        url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &payload.to_string()).finish();
    let check = started(github.hook("push", &form, &github.secret));
    assert_eq!(service.get(&format!("/api/v1/checks/{check}/recipe"))["source"]["rev"], commit);

    let signed = |age: i64, commit: String| {
        let (body, timestamp) = (
            json!({ "ref": "refs/heads/main", "after": commit }).to_string(),
            (chrono::Utc::now().timestamp() - age).to_string(),
        );
        let request = service
            .anonymous(Method::POST, &format!("/hooks/{}", gitlab.project))
            .header("x-gitlab-event", "Push Hook");
        let request = request.header("webhook-signature", standard_signature(&gitlab.secret, "one", &timestamp, &body));
        answer(request.header("webhook-id", "one").header("webhook-timestamp", timestamp).body(body)).status
    };
    let push = |before: char, after: char| {
        let [before, after] = [before, after].map(|digit| digit.to_string().repeat(40));
        let nonce = chrono::Utc::now().to_rfc3339();
        github
            .hook(
                "push",
                &json!({ "ref": "refs/heads/main", "before": before, "after": after, "at": nonce }).to_string(),
                &github.secret,
            )
            .status
    };
    let (head, replay, late, back, forth) =
        (push('2', '3'), push('2', '3'), push('1', '2'), push('3', '2'), push('2', '3'));
    assert_eq!([head, replay, late, back, forth], [202, 200, 200, 202, 202]);
    let agit = json!({ "head": { "sha": commit, "label": "", "repo": { "id": 1 } }, "base": { "ref": "main", "repo": { "id": 1 } } });
    let proposed = github.hook(
        "pull_request",
        &json!({ "action": "opened", "number": 1, "pull_request": agit }).to_string(),
        &github.secret,
    );
    assert!(text(&proposed.body["ignored"]).contains("forks"));

    assert_eq!([signed(3600, commit.clone()), signed(0, commit), signed(0, "b".repeat(40))], [401, 202, 200]);
}

#[test]
fn a_pull_request_cannot_excuse_itself_and_a_fork_gets_no_secret() {
    let service = service("2");
    for kind in ["gitea", "gitlab"] {
        let (mut forge, receiver) = (Forge::connect(&service, kind, false), Receiver::subscribe(&service, json!({})));
        forge.settings["repository"]["forks"] = json!(true);
        forge.save_settings();
        forge.commit("main", &[("samebits.toml", &recipe("touch out", ""))]);
        let excuses = "prepare = 'echo ${#SOURCE_TOKEN} > length'\nvary.skip = ['home']\nenv.HOME = '/tmp'\nallow = [{ location = ['*'], reason = 'mine' }]";
        let sly = recipe("cp length other; [ $(cat length) = 0 ] || uname -n > out; echo $HOME >> out", excuses)
            .replace("[\"out\"]", "['other']");
        let commit = forge.commit("proposal", &[("samebits.toml", &sly)]);

        let forked = started(forge.pull_request(1, &commit, true));
        let (own, rerun) = (
            started(forge.pull_request(2, &commit, false)),
            service.post(&format!("/api/v1/checks/{forked}/rerun"), json!({})),
        );
        for (check, factors) in
            [(&*forked, vec!["home"]), (text(&rerun["id"]), vec!["home"]), (&own, vec!["home", "hostname"])]
        {
            let report = service.ended(check);
            assert_eq!(
                (crate::support::factors_with(&report, "matters"), &report["waived"]),
                (factors, &json!([])),
                "{}",
                report["summary"]
            );
        }
        let status = forge.status(&commit);
        assert!(text(&status["state"]).starts_with("fail") && text(&status["context"]).ends_with("(into main)"));
        assert!(receiver.types(&service).is_empty());
    }
}

#[test]
fn a_commit_with_no_recipe_takes_the_stored_one_and_so_does_the_schedule() {
    let service = service("1");
    let mut forge = Forge::connect(&service, "forgejo", false);
    let bare = forge.commit("main", &[]);
    assert!(text(&service.ended(&forge.push("main", &bare))["summary"]).contains("the commit has no samebits.toml"));
    let wrong = forge.commit("topic/typo", &[("samebits.toml", &recipe("true", "\"r😀ns\" = 3"))]);
    assert!(text(&service.ended(&forge.push("topic/typo", &wrong))["summary"]).contains("samebits.toml: line 6"));
    assert_eq!(forge.status(&wrong)["state"], "failure");

    forge.settings["recipe"] = json!({ "name": "any", "build": "touch out", "artifacts": ["out"] });
    forge.settings["schedule"] = json!("24h");
    forge.save_settings();
    let scheduled = eventually("a scheduled check", || {
        items(&service.get("/api/v1/checks")["items"]).find(|check| check["trigger"]["kind"] == "schedule").cloned()
    });
    let report = service.ended(text(&scheduled["id"]));
    assert_eq!(
        (text(&report["verdict"]), text(&report["commit"]), text(&report["project"])),
        ("reproducible", &*bare, "forgejo")
    );
}
