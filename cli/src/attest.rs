//! `samebits attest` and `samebits key`

use anyhow::Result;
use clap::{Args, Subcommand};
use samebits_model::attestation::SigningKey;
use samebits_model::digest::Digest;
use samebits_model::ids::CheckId;
use samebits_worker::client::Call;

use crate::remote::Connection;
use crate::remote_commands::check_id;
use crate::terminal::{print_json, print_line};

#[derive(Args)]
pub struct Options {
    /// The check's id or link
    #[arg(value_parser = check_id)]
    check: CheckId,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Print a public key, in PEM. It takes no token
    Show {
        /// Left out, the key that signs now
        id: Option<Digest>,
        #[command(flatten)]
        connection: Connection,
    },
    /// List the keys, the current one first. It takes no token
    List(Connection),
    /// Sign with a new key from now on, and erase the private half of the old one
    Rotate(Connection),
}

pub fn run(Options { check, connection }: &Options) -> Result<()> {
    print_json(&connection.client()?.get(&format!("checks/{check}/attestation")).call_for::<serde_json::Value>()?)
}

pub fn key(command: &KeyCommand) -> Result<()> {
    match command {
        KeyCommand::Show { id, connection } => {
            let route = format!("signing-keys/{}", id.map_or("current".into(), |id| id.to_string()));
            print_line(connection.anonymous_client()?.get(&route).call()?.text()?.trim_end())
        }
        KeyCommand::List(connection) => {
            let keys: Vec<SigningKey> = connection.anonymous_client()?.get("signing-keys").call_for()?;
            keys.iter().map(describe).try_for_each(print_line)
        }
        KeyCommand::Rotate(connection) => print_line(describe(&connection.client()?.post("signing-keys").call_for()?)),
    }
}

fn describe(key: &SigningKey) -> String {
    let until = key.retired_at.map_or("now".into(), |end| end.format("%F %R UTC").to_string());
    format!("{}  from {} until {until}", key.id, key.created_at.format("%F %R UTC"))
}
