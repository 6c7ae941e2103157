//! The `samebits` program: every command, including the server and the worker.

mod admin;
mod attest;
mod check;
mod compare;
mod daemon_options;
mod demo;
mod diff;
mod dirs;
mod doctor;
mod export;
mod fix;
mod generate;
mod hash;
mod init;
mod last_check;
mod local;
mod logging;
mod recipe;
mod remote;
mod remote_commands;
mod replay;
mod replay_input;
mod report_source;
mod reproducer;
mod sandbox;
mod serve;
mod shell;
mod sign_in;
mod source;
mod status;
mod storage;
mod study;
mod submit;
mod terminal;
mod up;
mod verify;
mod verify_blobs;
mod work;

use std::io::ErrorKind;
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use samebits_executor::subprocess;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

use self::status::Status;

/// Finds out why a build is not reproducible.
#[derive(Parser)]
#[command(version, after_help = status::HELP)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a recipe for the project in a folder
    Init(init::Options),
    /// Rebuild a recipe on this machine and explain what differs
    Check(check::Options),
    /// Rebuild published wheels or crates from their source, and compare
    Verify(verify::Options),
    /// Explain how two files or folders differ
    Diff(diff::Options),
    /// Check a recipe, and apply the fix that was proved
    Fix(fix::Options),
    /// Compare how often a recipe and changed forms of it deviate
    Experiment(study::experiment::Options),
    /// Find the first commit that is nondeterministic, or that changed an artifact
    Bisect(study::bisect::Options),
    /// Export the step at which a difference begins, as a test for a reducer
    Reproducer(reproducer::Options),
    /// Repeat one run of a check on this machine, or open a shell in it
    Replay(replay::Options),
    /// Show what this machine can hold and vary, and how to get the rest
    Doctor(doctor::Options),
    /// Print the hashes of the parts of a file, down to the blocks of LLVM IR
    Hash(hash::Options),
    /// Send a recipe to a server, with its folder if that is the source
    Submit(submit::Options),
    /// Have a server explain how two files differ, and print a link to share
    Compare(compare::Options),
    /// Print the report of a check on a server
    Report(remote_commands::ReportOptions),
    /// Stop a check on a server
    Cancel(remote_commands::CancelOptions),
    /// Check the same recipe again, at the same commit
    Rerun(remote_commands::RerunOptions),
    /// Print a finished check on a server as a signed in-toto statement
    Attest(attest::Options),
    /// Run Postgres, the server and workers in one
    Up(up::Options),
    /// Run the server, on the Postgres that DATABASE_URL names
    Server(serve::Options),
    /// Build for a server
    Worker(work::Options),
    /// Read every stored blob, and compare it with its hash
    VerifyBlobs(verify_blobs::Options),
    /// Make shell completions, man pages or the schema of a recipe
    #[command(subcommand)]
    Generate(generate::Generated),
    /// Make, list and delete teams, and set their quotas
    #[command(subcommand)]
    Team(admin::TeamCommand),
    /// Issue, list and revoke tokens
    #[command(subcommand)]
    Token(admin::TokenCommand),
    /// Show, list and rotate the keys that sign attestations
    #[command(subcommand)]
    Key(attest::KeyCommand),
}

fn main() -> ExitCode {
    #[expect(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but its successor adds minutes to every build"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let words: Vec<_> = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned()).collect();
    let outcome = match words.split_first() {
        Some((first, rest)) if first == subprocess::COMMAND => subprocess::main(rest),
        _ => run(Arguments::parse().command).map(ExitCode::from),
    };
    outcome.unwrap_or_else(|error| {
        let reader_left =
            error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe);
        if !reader_left {
            eprintln!("samebits: {error:#}");
        }
        Status::Trouble.into()
    })
}

fn run(command: Command) -> Result<Status> {
    logging::start()?;

    let done = |()| Status::Same;
    match command {
        Command::Init(options) => init::run(&options),
        Command::Generate(wanted) => generate::run(&wanted, Arguments::command()).map(done),
        Command::Check(options) => check::run(&options),
        Command::Verify(options) => verify::run(&options),
        Command::Attest(options) => attest::run(&options).map(done),
        Command::Key(command) => attest::key(&command).map(done),
        Command::Diff(options) => diff::run(&options),
        Command::Fix(options) => fix::run(&options),
        Command::Experiment(options) => study::experiment::run(options),
        Command::Bisect(options) => study::bisect::run(options),
        Command::Reproducer(options) => reproducer::run(&options),
        Command::Hash(options) => hash::run(&options).map(done),
        Command::Submit(options) => submit::run(&options),
        Command::Compare(options) => compare::run(&options),
        Command::Replay(options) => replay::run(&options),
        Command::Doctor(options) => doctor::run(&options).map(done),
        Command::Report(options) => remote_commands::report(&options),
        Command::Cancel(options) => remote_commands::cancel(&options).map(done),
        Command::Rerun(options) => remote_commands::rerun(&options),
        Command::Up(options) => up::run(&options).map(done),
        Command::Server(options) => serve::run(&options).map(done),
        Command::Worker(options) => work::run(options).map(done),
        Command::VerifyBlobs(options) => verify_blobs::run(&options),
        Command::Team(command) => admin::team(&command).map(done),
        Command::Token(command) => admin::token(&command).map(done),
    }
}

/// A flag that the first request to stop sets. A second Ctrl-C ends the process at once.
fn stop_flag() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, stop.clone())?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    Ok(stop)
}
