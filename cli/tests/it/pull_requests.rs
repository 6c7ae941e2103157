//! What a pull request is told, on mocks of the forges that cannot run here.

use serde_json::{Value, json};

use crate::hooks::service;
use crate::support::fake_worker::FakeWorker;
use crate::support::forge::{Forge, started};
use crate::support::{recipe, text};

const STAMPED: &str = "echo start\nuname -n > out\n";

#[test]
fn one_comment_follows_a_fault_a_waiver_and_a_recipe_that_hides_it() {
    let service = service("2");
    let forge = Forge::connect(&service, "github", false);
    let propose = |files: &[(&str, &str)]| {
        let commit = forge.commit("proposal", files);
        service.ended(&started(forge.pull_request(1, &commit, false)));
        commit
    };
    let comment = || {
        let comments = forge.told.lock().unwrap().comments.clone();
        assert_eq!(comments.len(), 1, "{comments:?}");
        comments[0].clone()
    };
    let base = forge.commit("main", &[("samebits.toml", &recipe("sh build.sh", "")), ("build.sh", STAMPED)]);
    service.ended(&forge.push("main", &base));

    let unrelated = propose(&[("README", "")]);
    assert_eq!(forge.status(&unrelated)["state"], "failure");
    for part in
        ["is not reproducible", "` build.sh:2 ` (proved)", "- Also on ` main `: hostname", "+echo unknown > out"]
    {
        assert!(comment().contains(part), "{part}: {}", comment());
    }
    let suggestion = forge.told.lock().unwrap().suggestions[0].clone();
    assert_eq!(
        json!([suggestion["path"], suggestion["line"], suggestion["commit_id"]]),
        json!(["build.sh", 2, unrelated])
    );
    assert!(text(&suggestion["body"]).ends_with("```suggestion\necho unknown > out\n```"));

    let waivers = format!("/api/v1/projects/{}/waivers", forge.project);
    let states = || [&base, &unrelated].map(|commit| forge.status(commit)["state"].take());
    service.post(&waivers, json!({ "location": ["other"], "reason": "no match", "until": "2999-01-01" }));
    assert_eq!(states(), ["failure"; 2]);
    let waiver = service.post(&waivers, json!({ "location": ["out"], "reason": "known", "until": "2999-01-01" }));
    assert_eq!(states(), ["success"; 2]);
    assert!(comment().contains("- Waived: hostname"), "{}", comment());
    let while_waived = propose(&[]);
    assert_eq!(forge.status(&while_waived)["state"], "success");
    assert_eq!(service.delete(&format!("{waivers}/{}", text(&waiver["id"]))), 204);
    assert_eq!([&base, &while_waived].map(|commit| forge.status(commit)["state"].take()), ["failure"; 2]);

    let status = forge.status(&propose(&[("samebits.toml", &recipe("touch out", ""))]));
    assert!(text(&status["description"]).starts_with("The recipe changed (build). Reproducible"), "{status}");
    assert!(comment().contains("only because the recipe changed") && !comment().contains("Fixed"), "{}", comment());
    assert_eq!(forge.told.lock().unwrap().suggestions.len(), 1);
}

#[test]
fn gitlab_gets_each_status_on_the_pipelines_of_its_own_refs() {
    let service = service("0");
    let forge = Forge::connect(&service, "gitlab", false);
    let places = |commit: &str| {
        forge.status(commit);
        let statuses = std::mem::take(&mut forge.told.lock().unwrap().statuses);
        Value::from_iter(
            statuses.iter().map(|(_, status)| json!([status["state"], status["ref"], status["pipeline_id"]])),
        )
    };
    let commit = forge.commit("proposal", &[]);
    let own = started(forge.pull_request(1, &commit, false));
    assert_eq!(places(&commit), json!([["pending", "proposal", null]]));

    let pipelines = [(9, "main"), (8, "refs/merge-requests/1/head"), (7, "proposal")];
    forge.told.lock().unwrap().pipelines = pipelines.map(|(id, name)| json!({ "id": id, "ref": name })).into();
    service.post(&format!("/api/v1/checks/{own}/cancel"), json!({}));
    assert_eq!(places(&commit), json!([["canceled", "refs/merge-requests/1/head", 8], ["canceled", "proposal", 7]]));

    let mut settings = forge.settings.clone();
    settings["repository"]["forks"] = json!(true);
    service.put(&format!("/api/v1/projects/{}/settings", forge.project), settings);
    started(forge.pull_request(2, &commit, true));
    assert_eq!(places(&commit), json!([["pending", "refs/merge-requests/2/head", null]]));
}

#[test]
fn a_commit_in_the_merge_queue_gets_the_status_of_its_pull_request_once() {
    let service = service("0");
    let forge = Forge::connect(&service, "github", false);
    let (proposed, queued) = (forge.commit("proposal", &[]), forge.commit("queue", &[]));
    started(forge.pull_request(7, &proposed, false));
    forge.push(&format!("gh-readonly-queue/main/pr-7-{proposed}"), &queued);
    assert_eq!(forge.status(&queued)["context"], forge.status(&proposed)["context"]);

    let group = json!({ "head_ref": format!("refs/heads/gh-readonly-queue/main/pr-7-{proposed}"), "head_sha": queued });
    let again = forge.hook(
        "merge_group",
        &json!({ "action": "checks_requested", "merge_group": group }).to_string(),
        &forge.secret,
    );
    assert!(text(&again.body["ignored"]).contains("has been checked"));
}

#[test]
fn gitea_may_send_a_form_and_tells_of_a_deleted_branch_by_its_own_event() {
    let service = service("0");
    let forge = Forge::connect(&service, "gitea", false);
    service.sql(&format!("insert into branch_alerts values ('{}', 'refs/heads/topic/a', '{{}}')", forge.project));
    let payload = json!({ "ref": "topic/a", "ref_type": "branch" }).to_string();
    let form = url::form_urlencoded::Serializer::new(String::new()).append_pair("payload", &payload).finish();
    assert_eq!(forge.hook("delete", &form, "wrong").status, 401);
    assert!(text(&forge.hook("delete", &form, &forge.secret).ok()["ignored"]).contains("deleted"));
    assert_eq!(service.sql("select count(*) from branch_alerts"), "0");
}

#[test]
fn deleting_a_project_leaves_no_status_pending() {
    let service = service("0");
    let forge = Forge::connect(&service, "github", false);
    forge.push("main", &forge.commit("main", &[]));
    assert_eq!(service.delete(&format!("/api/v1/projects/{}", forge.project)), 204);
    assert_eq!(forge.told.lock().unwrap().statuses.last().unwrap().1["description"], "The check was deleted.");
}

#[test]
fn a_team_past_its_quota_gets_a_status_that_says_so() {
    let service = service("0");
    let (forge, worker) = (Forge::connect(&service, "github", false), FakeWorker::join(&service, "one", &[]));
    service
        .sql("update teams set monthly_cpu_hours = 0; update workers set machine = machine || '{\"network\": true}'");
    let commit = forge.commit("main", &[]);
    let check = forge.push("main", &commit);
    worker.finish(&worker.lease(), "source");
    assert_eq!(service.ended(&check)["state"], "errored");
    assert!(text(&forge.status(&commit)["description"]).contains("has used its 0 CPU hours"));
}
