//! Verifies a list of packages, with a line of progress for each and a table at the end.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use samebits_model::package::{NewVerification, Purl, Verification, VerifiedPackage};
use samebits_model::report::State;
use samebits_model::text::without_login;
use samebits_packages::list::{self, Entry};
use samebits_worker::client::{Call, TRANSFER_TIMEOUT};

use super::Options;
use crate::local::LocalRunner;
use crate::remote::PATIENCE;
use crate::status::Status;
use crate::terminal::progress;

const POLL_INTERVAL: Duration = Duration::from_secs(2);

/// `name` is what errors call the text.
pub fn run(options: &Options, name: &str, text: &str) -> Result<Status> {
    let for_one = [&options.repository, &options.rev, &options.subdir].iter().any(|option| option.is_some());
    ensure!(
        !for_one && options.save_recipe.is_none() && !options.output.writes_files(),
        "--repository, --rev, --subdir, --save-recipe, --junit and --markdown are for one package"
    );
    let entries = list::parse(text).map_err(|why| anyhow!("{name}: {why}"))?;
    let verification = if options.submit { on_server(options, &entries, text)? } else { here(options, entries)? };
    options.output.verification(&verification)
}

fn here(options: &Options, entries: Vec<Entry>) -> Result<Verification> {
    let mut runner = LocalRunner::open(&options.sandbox)?;
    runner.tells_tasks = false;
    let (count, mut packages) = (entries.len(), Vec::new());
    for entry in entries {
        let package = match entry {
            Entry::Package(purl) => verify(options, &mut runner, &purl)?,
            Entry::Unverifiable { entry, why } => VerifiedPackage::unchecked(entry, why),
        };
        if package.state != State::Cancelled {
            tell(&package, packages.len() + 1, count);
        }
        packages.push(package);
    }
    Ok(Verification::of(packages))
}

/// Trouble with one package does not end the list.
fn verify(options: &Options, runner: &mut LocalRunner, purl: &Purl) -> Result<VerifiedPackage> {
    let without_report = |state, why| VerifiedPackage { state, ..VerifiedPackage::unchecked(purl.short(), why) };
    if runner.stop.load(Ordering::Relaxed) {
        return Ok(without_report(State::Cancelled, "Interrupted.".into()));
    }
    let (recipe, _blobs) = (options.recipe_for(purl)?, runner.use_new_store()?);
    Ok(match runner.run_check(recipe, None) {
        Ok(report) => VerifiedPackage { check: None, ..VerifiedPackage::of(&report) },
        Err(trouble) => without_report(State::Errored, format!("Not verified: {trouble:#}.")),
    })
}

fn on_server(options: &Options, entries: &[Entry], text: &str) -> Result<Verification> {
    let first = entries.iter().find_map(|entry| if let Entry::Package(purl) = entry { Some(purl) } else { None });
    // The server puts each package's own name in place of the first one's.
    let keys = first.map(|purl| options.recipe_for(purl)).transpose()?;
    let wanted = NewVerification { packages: without_login(text), recipe: serde_json::to_string(&keys)? };
    let client = options.connection.client()?;
    let mut verification: Verification =
        client.post("verifications").json(&wanted).timeout(TRANSFER_TIMEOUT).call_for()?;
    verification.url.iter().for_each(progress);

    let route = format!("verifications/{}", verification.id.ok_or_else(|| anyhow!("the server gave no id"))?);
    let (mut told, mut answered_at) = (HashSet::new(), Instant::now());
    loop {
        for package in verification.packages.iter().filter(|package| package.state.has_ended()) {
            if told.insert((package.check, package.package.clone())) {
                tell(package, told.len(), verification.packages.len());
            }
        }
        if verification.has_ended {
            return Ok(verification);
        }
        thread::sleep(POLL_INTERVAL);
        match client.get(&route).call_for() {
            Err(error) if error.is_passing() && answered_at.elapsed() < PATIENCE => {}
            answer => (verification, answered_at) = (answer?, Instant::now()),
        }
    }
}

fn tell(package: &VerifiedPackage, done: usize, count: usize) {
    progress(format_args!("{done} of {count}: {} is {}", package.package, package.standing()));
}
