//! `samebits team` and `samebits token`

use anyhow::Result;
use clap::Subcommand;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use reqwest::Method;
use samebits_model::api::{IssuedToken, NewTeam, NewToken, Role, SignInLink, Team, Token};
use samebits_model::ids::TokenId;
use samebits_worker::client::Call;

use crate::remote::{Connection, list};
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
    }
}

pub fn token(command: &TokenCommand) -> Result<()> {
    match command {
        TokenCommand::Create { name, role, teams, all_teams, connection } => {
            let wanted =
                NewToken { name: name.clone(), role: *role, team: None, teams: teams.clone(), all_teams: *all_teams };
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
    format!(
        "{}  {:6}  {} ({teams}){}",
        token.id,
        token.role,
        token.name,
        if token.revoked_at.is_some() { ", revoked" } else { "" }
    )
}
