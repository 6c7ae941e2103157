//! Experiments and bisections, started from a check's page.

use super::{assert_clean_console, assert_only_refusal};
use crate::hooks::service;
use crate::support::browser::Browser;
use crate::support::forge::Forge;
use crate::support::recipe;

#[test]
#[ignore = "slow: scripts/test --all"]
fn a_bisection_names_the_commit_and_an_experiment_the_cure() {
    let service = service("2");
    let forge = Forge::connect(&service, "github", false);
    let good = forge
        .commit("main", &[("samebits.toml", &recipe("sh make.sh", "budget.runs = 0")), ("make.sh", "echo > out\n")]);
    service.ended(&forge.push("main", &good));
    let culprit = forge.commit("main", &[("make.sh", "echo ${STAMP:-$(od -An -N8 -tx8 /dev/urandom)} > out\n")]);
    let bad = forge.commit("main", &[("notes", "unrelated")]);
    let check = forge.push("main", &bad);
    service.ended(&check);

    let (browser, page) = (Browser::signed_in(&service), format!("{}/checks/{check}", service.url));
    browser.visit(&page);
    browser.click("#bisect");
    browser.wait_for("h1", "A new bisection");
    browser.fill("[id='bisection.rate']", "0.9");
    browser.click("button.primary");
    browser.wait_for("#state", "finished");
    browser.wait_for("h1", "Bisection of github");
    let blamed = browser.texts("#commits .blamed");
    assert!(blamed.len() == 1 && blamed[0].contains(&culprit[..7]), "{blamed:?}");
    assert_eq!(browser.texts(".range rect").len(), 3);

    browser.visit(&page);
    browser.wait_for("#studies tr", "bisection – finished");
    browser.click("#experiment");
    browser.type_into("#arm-1-env", "STAMP");
    browser.fill("[id='experiment.runs']", "6");
    browser.click("button.primary");
    browser.wait_for("#arm-1-env-hint", "each line must be NAME=value");
    assert_only_refusal(&browser);
    browser.fill("#arm-1-env", "STAMP=fixed");
    browser.click("button.primary");
    browser.wait_for("#state", "finished");
    browser.wait_for("#arms tr", "control – control 6 of 6");
    browser.wait_for("#arms tr", "arm 1 ✓ cured 0 of 6");
    assert_clean_console(&browser);
}
