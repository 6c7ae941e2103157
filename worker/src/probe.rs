//! Finds out, by trying, what this machine has and what it can hold and vary.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use samebits_model::digest::Digest;
use samebits_model::factor::Factor;
use samebits_model::machine::Machine;
use samebits_model::plan::{LOCALES, Supervision, TIMEZONES};
use samebits_model::text::readable;

use crate::executor::Settings;
use crate::monitor::Monitor;
use crate::sandbox::{Job, Sandbox};
use crate::tree::Scratch;

const SCRIPT: &str = include_str!("probe.sh");
const CANNOT_ISOLATE: &str = "this machine cannot isolate builds. It needs bubblewrap (Debian: `apt install bubblewrap`) and user \
    namespaces; docs/operations.md has what containers and Ubuntu need. To build without isolation, pass --no-isolation";

pub fn examine(sandbox: &mut Sandbox, settings: &Settings) -> Result<Machine> {
    let mut job = Job::shell(SCRIPT, Duration::from_secs(120));
    job.argv.extend(["probe", LOCALES[1].language].map(String::from));
    let printed = try_job(sandbox, settings, &job).context(CANNOT_ISOLATE)?;
    let facts = |kind| printed.lines().filter_map(move |line| line.strip_prefix(kind));
    let tools: BTreeMap<_, _> = facts("tool ")
        .filter_map(|line| line.split_once(' '))
        .map(|(name, version)| (name.to_owned(), version.to_owned()))
        .collect();
    if sandbox.locales.is_ok() && !facts("charmap ").any(|charmap| charmap == "UTF-8") {
        sandbox.locales = Err("the C library does not load the locales that were compiled for it".into());
    }

    let network = try_job(sandbox, settings, &Job { network: true, ..Job::shell("true", Duration::from_secs(60)) });
    if let Err(error) = &network {
        tracing::warn!(
            "this worker takes no task that needs the network; it needs slirp4netns, iproute2 and /dev/net/tun: {error:#}"
        );
    }
    let supervisor =
        try_supervisor(sandbox, settings).err().map(|error| format!("the supervisor cannot run here: {error:#}"));
    let system = nix::sys::utsname::uname()?;
    let architecture = system.machine().to_string_lossy().into_owned();
    Ok(Machine {
        host: settings.host.clone().unwrap_or_else(|| host_name(&system.nodename().to_string_lossy())),
        kernel: system.release().to_string_lossy().into(),
        cpus: sandbox.cpu_count(),
        path: sandbox.path().into(),
        labels: settings.labels.iter().chain(tools.keys()).chain([&architecture]).cloned().collect(),
        untestable: untestable(sandbox, settings, tools.contains_key("glibc"), supervisor),
        network: network.is_ok(),
        architecture,
        tools,
    })
}

fn try_supervisor(sandbox: &Sandbox, settings: &Settings) -> Result<()> {
    let mut job = Job::shell("date +%s", Duration::from_secs(60));
    job.plan.supervision = Supervision::Full;
    let told = try_job(sandbox, settings, &job)?;
    ensure!(told.trim() == job.plan.time().to_string(), "it does not hold the clock");
    Ok(())
}

fn try_job(sandbox: &Sandbox, settings: &Settings, job: &Job) -> Result<String> {
    let (scratch, monitor) = (Scratch::inside(&settings.scratch)?, Monitor::default());
    sandbox
        .run(&sandbox.stage(scratch.path())?, job, &monitor)?
        .ensure_success("a trial")
        .with_context(|| monitor.log_tail())?;
    Ok(readable(&monitor.whole_log()))
}

/// Containers from one image can share a machine id, and cloned machines a name, so both go in.
fn host_name(nodename: &str) -> String {
    match fs::read_to_string("/etc/machine-id") {
        Ok(id) if !id.trim().is_empty() => format!("{nodename}-{}", &Digest::of(format!("samebits {id}")).short()[..4]),
        _ => nodename.into(),
    }
}

fn untestable(
    sandbox: &Sandbox,
    settings: &Settings,
    has_glibc: bool,
    supervisor_trouble: Option<String>,
) -> BTreeMap<Factor, String> {
    use Factor::*;
    let has_zones = TIMEZONES.iter().all(|zone| Path::new("/usr/share/zoneinfo").join(zone).exists());
    let has_aslr = fs::read_to_string("/proc/sys/kernel/randomize_va_space").is_ok_and(|level| level.trim() != "0");
    let obstacles: [(&[Factor], bool, &str); 8] = [
        (&Factor::SUPERVISED, supervisor_trouble.is_some(), supervisor_trouble.as_deref().unwrap_or_default()),
        (
            &[BuildPath, Home, Tmpdir, User, Hostname, Pid, Locale],
            !settings.isolate,
            "builds run without isolation here",
        ),
        (&[Locale], sandbox.locales.is_err(), sandbox.locales.as_ref().err().map_or("", String::as_str)),
        (&[Timezone], !has_zones, "the time zones are not installed (Debian: `apt install tzdata`)"),
        (&[Cpus], sandbox.cpu_count() < 2, "there is only one processor"),
        (&[Aslr], !sandbox.can_hold_aslr, "this system forbids turning address randomisation off"),
        (&[Aslr], !has_aslr, "address randomisation is off for the whole system"),
        (&[Heap], !has_glibc, "the C library is not glibc"),
    ];
    let present = obstacles.into_iter().rev().filter(|(_, is_present, _)| *is_present);
    present.flat_map(|(factors, _, reason)| factors.iter().map(move |factor| (*factor, reason.to_owned()))).collect()
}
