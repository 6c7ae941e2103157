//! `samebits team` and `samebits token`

use anyhow::{Context, Result, ensure};
use chrono::Utc;
use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use reqwest::Method;
use samebits_model::api::{IssuedToken, NewTeam, NewToken, Quota, Role, SignInLink, Team, Token};
use samebits_model::ids::TokenId;
use samebits_model::recipe::Timeout;
use samebits_worker::client::{Call, Client, TRANSFER_TIMEOUT};

use crate::remote::{Connection, duration, list};
use crate::terminal::{print_line, progress};

#[derive(Subcommand)]
pub enum TeamCommand {
    /// Make a team
    Create {
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
    /// List your teams
    List(Connection),
    /// Set how much CPU time a team may use in a month
    Quota {
        name: String,
        /// Left out, there is no limit
        #[arg(long, value_name = "N")]
        cpu_hours: Option<f64>,
        #[command(flatten)]
        connection: Connection,
    },
    /// Delete a team for good, with its projects, checks, blobs and tokens
    Delete {
        name: String,
        #[command(flatten)]
        connection: Connection,
    },
}

#[derive(Subcommand)]
pub enum TokenCommand {
    /// Issue a token and print it, this once
    Create {
        /// Who or what will hold it
        name: String,
        #[arg(long, value_parser = PossibleValuesParser::new(["admin", "submit", "read", "worker"]).try_map(|role| role.parse::<Role>()))]
        role: Role,
        /// Issue it for these teams, instead of the one that you act for
        #[arg(long, value_delimiter = ',')]
        teams: Vec<String>,
        /// Issue it for every team, present and future
        #[arg(long, conflicts_with = "teams")]
        all_teams: bool,
        /// How long it works, such as 90d [default: until it is revoked]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        expires_in: Option<Timeout>,
        #[command(flatten)]
        connection: Connection,
    },
    /// List the tokens of your teams
    List(Connection),
    /// Revoke a token, and sign its browsers out
    Revoke {
        id: TokenId,
        #[command(flatten)]
        connection: Connection,
    },
    /// Print a link that signs one browser in, once
    Link {
        /// The token to sign in as; your own if left out
        id: Option<TokenId>,
        #[command(flatten)]
        connection: Connection,
    },
}

pub fn team(command: &TeamCommand) -> Result<()> {
    match command {
        TeamCommand::Create { name, connection } => {
            let team: Team = connection.client()?.post("teams").json(&NewTeam { name: name.clone() }).call_for()?;
            print_line(team.name)
        }
        TeamCommand::List(connection) => {
            list::<Team>(&connection.client()?, "teams")?.iter().try_for_each(|team| print_line(&team.name))
        }
        TeamCommand::Quota { name, cpu_hours, connection } => {
            ensure!(cpu_hours.is_none_or(f64::is_finite), "--cpu-hours must be a number");
            let (client, quota) = (connection.client()?, Quota { monthly_cpu_hours: *cpu_hours });
            Ok(client
                .request(Method::PUT, &format!("{}/quota", route_of(&client, name)?))
                .json(&quota)
                .call()
                .map(drop)?)
        }
        TeamCommand::Delete { name, connection } => {
            let client = connection.client()?;
            Ok(client.request(Method::DELETE, &route_of(&client, name)?).timeout(TRANSFER_TIMEOUT).call().map(drop)?)
        }
    }
}

fn route_of(client: &Client, name: &str) -> Result<String> {
    let team = list::<Team>(client, "teams")?.into_iter().find(|team| team.name == name);
    Ok(format!("teams/{}", team.with_context(|| format!("you have no team called {name}"))?.id))
}

pub fn token(command: &TokenCommand) -> Result<()> {
    match command {
        TokenCommand::Create { name, role, teams, all_teams, expires_in, connection } => {
            let wanted = NewToken {
                name: name.clone(),
                role: *role,
                team: None,
                teams: teams.clone(),
                all_teams: *all_teams,
                expires_in: *expires_in,
            };
            let issued: IssuedToken = connection.client()?.post("tokens").json(&wanted).call_for()?;
            progress(describe(&issued.details));
            print_line(issued.token)
        }
        TokenCommand::List(connection) => {
            list(&connection.client()?, "tokens")?.iter().map(describe).try_for_each(print_line)
        }
        TokenCommand::Revoke { id, connection } => {
            Ok(connection.client()?.request(Method::DELETE, &format!("tokens/{id}")).call().map(drop)?)
        }
        TokenCommand::Link { id, connection } => {
            let route = id.map_or("sign-in-links".into(), |id| format!("tokens/{id}/sign-in-links"));
            print_line(connection.client()?.post(&route).call_for::<SignInLink>()?.url)
        }
    }
}

fn describe(token: &Token) -> String {
    let teams = if token.all_teams { "all teams".into() } else { token.teams.join(", ") };
    let state = match token.expires_at {
        _ if token.revoked_at.is_some() => ", revoked".into(),
        _ if token.has_expired(Utc::now()) => ", expired".into(),
        Some(end) => format!(", until {}", end.format("%F %R UTC")),
        None => String::new(),
    };
    format!("{}  {:6}  {} ({teams}){state}", token.id, token.role, token.name)
}
