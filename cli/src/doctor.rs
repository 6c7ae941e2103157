//! `samebits doctor`

use anyhow::Result;
use clap::Args;
use samebits_executor::Executor;
use samebits_model::factor::Factor;
use samebits_sandbox::tree::Scratch;

use crate::sandbox::{NetworkOptions, SandboxOptions};
use crate::terminal::{print_json, print_line};

#[derive(Args)]
pub struct Options {
    /// Print what a worker on this machine would advertise, as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    network: NetworkOptions,
}

pub fn run(options: &Options) -> Result<()> {
    let scratch = Scratch::inside(&std::env::temp_dir())?;
    let mut settings = options.sandbox.settings(scratch.path(), options.network.policy()?);
    settings.images.allowed.get_or_insert_default();
    let executor = Executor::start(settings)?;
    let limits = Vec::from_iter(executor.limits().each().map(|limit| limit.to_string()));
    let machine = executor.machine();
    if options.json {
        return print_json(machine);
    }
    print_line(format_args!(
        "{}: {}, Linux {}, {} processors\n",
        machine.host, machine.architecture, machine.kernel, machine.cpus
    ))?;
    for factor in Factor::planned() {
        let ability =
            machine.untestable.get(&factor).map_or("held and varied".into(), |reason| format!("NOT TESTED: {reason}"));
        print_line(format_args!("  {factor:12} {ability}"))?;
    }
    let exposed: Vec<_> = executor.exposed().iter().map(|folder| format!(", {}", folder.display())).collect();
    print_line(format_args!("\nBuilds can read: the system{}", exposed.concat()))?;
    print_line(format_args!("Labels: {}", Vec::from_iter(machine.labels.iter().cloned()).join(", ")))?;
    let listed = |items: &[String]| if items.is_empty() { "none".into() } else { items.join(", ") };
    print_line(format_args!("Limits of a build: {}", listed(&limits)))?;
    print_line(format_args!("Images that it allows as a worker: {}", listed(&machine.images)))?;
    let dockerfiles = machine
        .dockerfile_obstacle
        .as_ref()
        .map_or("can be built".into(), |obstacle| format!("CANNOT be built: {obstacle}"));
    print_line(format_args!("Dockerfiles {dockerfiles}"))?;
    print_line(format_args!(
        "As a worker it {} give fetches and `prepare` the network.",
        if machine.network { "can" } else { "CANNOT" }
    ))
}
