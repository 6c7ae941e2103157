//! Finds out, by trying, what this machine has and what it can hold and vary.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use samebits_model::digest::Digest;
use samebits_model::factor::Factor;
use samebits_model::image::{self, System};
use samebits_model::image_build;
use samebits_model::machine::Machine;
use samebits_model::plan::{LOCALES, Supervision, TIMEZONES};
use samebits_model::task::Failure;
use samebits_model::task_error::TaskError;
use samebits_model::text::readable;
use samebits_sandbox::tree::Scratch;
use samebits_sandbox::{ImageJob, Job, NetworkPolicy, Root, Sandbox, Settings, TaskIo, locales};

const SCRIPT: &str = include_str!("probe.sh");
const CANNOT_ISOLATE: &str = "this machine cannot isolate builds. It needs bubblewrap (Debian: `apt install bubblewrap`) and user \
    namespaces; docs/operations.md has what containers and Ubuntu need. To build without isolation, pass --no-isolation";

const NO_OTHER_SHELL: &str = "/bin/sh cannot be replaced, which takes /bin/bash, /bin/dash and nested user namespaces";

const NO_ID_RANGE: &str = "a build cannot have 65,536 users of its own. For an ordinary user that takes newuidmap (Debian: `apt install uidmap`), \
    a range in /etc/subuid and /etc/subgid, and util-linux 2.38";

/// An image's tools could print any number of lines.
const MOST_TOOLS: usize = 64;

/// What the script found in a system.
struct Contents {
    tools: BTreeMap<String, String>,
    loads_locales: bool,
    has_zones: bool,
    has_both_shells: bool,
}

pub fn examine(sandbox: &mut Sandbox, settings: &Settings, images: &[String]) -> Result<Machine> {
    let contents = Contents::of(sandbox, &settings.scratch, None, settings.reports_versions)
        .map_err(TaskError::into_anyhow)
        .context(CANNOT_ISOLATE)?;
    if sandbox.locales.is_ok() && !contents.loads_locales {
        sandbox.locales = Err(locales::NOT_INSTALLED.into());
    }

    let network = match settings.network {
        NetworkPolicy::Host => Ok(String::new()),
        _ => try_job(sandbox, &settings.scratch, Job { network: true, ..Job::shell("true", Duration::from_secs(60)) })
            .map_err(TaskError::into_anyhow),
    };
    if let Err(error) = &network {
        tracing::warn!(
            "this worker takes no task that needs the network; it needs slirp4netns, iproute2 and /dev/net/tun: {error:#}"
        );
    }
    let supervisor = try_supervisor(sandbox, settings).err().map(|error| {
        format!("the supervisor cannot run here ({error:#}); it needs x86-64, and ptrace must be allowed")
    });
    let system = nix::sys::utsname::uname()?;
    let architecture = system.machine().to_string_lossy().into_owned();
    let dockerfile_obstacle = try_image_build(sandbox, settings, &contents).err().map(|error| format!("{error:#}"));
    let abilities = [(image::LABEL, !images.is_empty()), (image_build::LABEL, dockerfile_obstacle.is_none())];
    let abilities = abilities.into_iter().filter(|(_, is_able)| *is_able).map(|(label, _)| label.into());
    let labels = settings.labels.iter().chain(contents.tools.keys()).chain([&architecture]);
    Ok(Machine {
        host: settings.host.clone().unwrap_or_else(|| host_name(&system.nodename().to_string_lossy())),
        kernel: system.release().to_string_lossy().into(),
        cpus: sandbox.cpu_count(),
        path: sandbox.path().into(),
        labels: labels.cloned().chain(abilities).collect(),
        dockerfile_obstacle,
        untestable: untestable(sandbox, settings, &contents, supervisor),
        varies_anyway: (has_aslr() && !sandbox.can_hold_aslr).then_some(Factor::Aslr).into_iter().collect(),
        images: images.into(),
        network: network.is_ok(),
        architecture,
        tools: contents.tools,
    })
}

pub fn tool_versions(sandbox: &Sandbox, scratch: &Path) -> Result<BTreeMap<String, String>> {
    Ok(Contents::of(sandbox, scratch, None, true).map_err(TaskError::into_anyhow)?.tools)
}

/// The factors that rest on the kernel and the sandbox are as the machine has them.
pub fn examine_image(
    sandbox: &Sandbox,
    scratch: &Path,
    machine: &Machine,
    root: &Arc<Root>,
) -> Result<System, TaskError> {
    let contents = Contents::of(sandbox, scratch, Some(root.clone()), true).map_err(|error| match error {
        TaskError::Failed(failure) if failure.exceeded.is_none() => {
            TaskError::failed(format!("the image needs a /bin/sh that runs on {}: {failure}", machine.architecture))
        }
        _ => error,
    })?;
    let no_locales = "the image has no glibc that loads this worker's locales";
    let mut untestable = machine.untestable.clone();
    for (factor, is_testable, reason) in [
        (
            Factor::Locale,
            sandbox.locales.is_ok() && contents.loads_locales,
            sandbox.locales.as_ref().err().map_or(no_locales, String::as_str),
        ),
        (Factor::Timezone, contents.has_zones, "time zones are missing in the image (Debian: `apt install tzdata`)"),
        (Factor::Heap, contents.tools.contains_key("glibc"), "the image has no glibc"),
        (Factor::Shell, contents.has_both_shells && machine.controls(Factor::Shell), NO_OTHER_SHELL),
    ] {
        untestable.remove(&factor);
        untestable.extend((!is_testable).then(|| (factor, reason.into())));
    }
    Ok(System { path: root.path().into(), tools: contents.tools, untestable })
}

impl Contents {
    fn of(sandbox: &Sandbox, scratch: &Path, image: Option<Arc<Root>>, versions: bool) -> Result<Self, TaskError> {
        let mut job = Job { image, ..Job::shell(SCRIPT, Duration::from_secs(120)) };
        job.argv.extend(
            ["probe", if versions { "versions" } else { "names" }, LOCALES[1].language]
                .into_iter()
                .chain(TIMEZONES)
                .map(String::from),
        );
        let printed = try_job(sandbox, scratch, job)?;
        let facts = |kind| printed.lines().filter_map(move |line| line.strip_prefix(kind));
        let tools = facts("tool ").filter_map(|line| line.split_once(' ')).take(MOST_TOOLS);
        Ok(Self {
            tools: tools.map(|(name, version)| (name.to_owned(), version.to_owned())).collect(),
            loads_locales: facts("locale loads").next().is_some(),
            has_both_shells: facts("both shells").next().is_some(),
            has_zones: facts("lacks ").next().is_none(),
        })
    }
}

fn try_supervisor(sandbox: &Sandbox, settings: &Settings) -> Result<()> {
    let mut job = Job::shell("date +%s", Duration::from_secs(60));
    job.plan.supervision = Supervision::Full;
    let (held, told) = (job.plan.time(), try_job(sandbox, &settings.scratch, job).map_err(TaskError::into_anyhow)?);
    ensure!(told.trim() == held.to_string(), "it does not hold the clock");
    Ok(())
}

fn try_image_build(sandbox: &Sandbox, settings: &Settings, contents: &Contents) -> Result<()> {
    ensure!(settings.isolate, "builds run without isolation here (leave out --no-isolation)");
    ensure!(contents.tools.contains_key("buildah"), "buildah is not installed (Debian: `apt install buildah`)");
    let job = Job { image_build: Some(ImageJob::default()), ..Job::shell("true", Duration::from_secs(60)) };
    try_job(sandbox, &settings.scratch, job).map(drop).map_err(TaskError::into_anyhow).context(NO_ID_RANGE)
}

fn can_swap_shell(sandbox: &Sandbox, settings: &Settings) -> bool {
    let mut job = Job::shell("true", Duration::from_secs(60));
    job.plan.varied.insert(Factor::Shell);
    try_job(sandbox, &settings.scratch, job).is_ok()
}

fn try_job(sandbox: &Sandbox, scratch: &Path, job: Job) -> Result<String, TaskError> {
    let (scratch, task_io) = (Scratch::inside(scratch)?, TaskIo::default());
    sandbox
        .run(&sandbox.dirs(scratch.path())?, &Job { is_limited: job.image.is_some(), ..job }, &task_io)?
        .ensure_success("a trial")
        .map_err(|failure| Failure { message: format!("{failure}: {}", task_io.log_tail().trim()), ..failure })?;
    Ok(readable(&task_io.whole_log()))
}

/// Containers from one image can share a machine id, and cloned machines a name, so both go in.
fn host_name(nodename: &str) -> String {
    match fs::read_to_string("/etc/machine-id") {
        Ok(id) if !id.trim().is_empty() => format!("{nodename}-{}", &Digest::of(format!("samebits {id}")).short()[..4]),
        _ => nodename.into(),
    }
}

fn has_aslr() -> bool {
    fs::read_to_string("/proc/sys/kernel/randomize_va_space").is_ok_and(|level| level.trim() != "0")
}

fn untestable(
    sandbox: &Sandbox,
    settings: &Settings,
    contents: &Contents,
    supervisor_trouble: Option<String>,
) -> BTreeMap<Factor, String> {
    use Factor::*;
    let obstacles: [(&[Factor], bool, &str); 9] = [
        (&Factor::supervised(), supervisor_trouble.is_some(), supervisor_trouble.as_deref().unwrap_or_default()),
        (
            &[BuildPath, Home, Tmpdir, User, Hostname, Pid, Locale, Shell, GitClone],
            !settings.isolate,
            "builds run without isolation here (leave out --no-isolation)",
        ),
        (&[Locale], sandbox.locales.is_err(), sandbox.locales.as_ref().err().map_or("", String::as_str)),
        (&[Timezone], !contents.has_zones, "the time zones are not installed (Debian: `apt install tzdata`)"),
        (&[Cpus], sandbox.cpu_count() < 2, "there is only one processor (use a machine with two or more)"),
        (&[Aslr], !sandbox.can_hold_aslr, "this system forbids turning address randomisation off"),
        (
            &[Aslr],
            !has_aslr(),
            "address randomisation is off for the whole system (`sysctl kernel.randomize_va_space=2`)",
        ),
        (&[Heap], !contents.tools.contains_key("glibc"), "the C library is not glibc"),
        (
            &[Shell],
            !(settings.isolate && contents.has_both_shells && can_swap_shell(sandbox, settings)),
            NO_OTHER_SHELL,
        ),
    ];
    let present = obstacles.into_iter().rev().filter(|(_, is_present, _)| *is_present);
    present.flat_map(|(factors, _, reason)| factors.iter().map(move |factor| (*factor, reason.to_owned()))).collect()
}
