//! How people sign in to a server.

use clap::Args;
use samebits_server::{Grant, OidcConfig};
use url::Url;

#[derive(Args)]
#[command(next_help_heading = "Sign-in by OpenID Connect")]
pub struct OidcOptions {
    /// Let people sign in through this provider, exactly as it names itself
    #[arg(long, env = "SAMEBITS_OIDC_ISSUER", value_name = "URL", value_parser = issuer, requires_all = ["oidc_client_id", "oidc_client_secret", "oidc_grant"])]
    oidc_issuer: Option<String>,
    /// The id that the provider gave this server
    #[arg(long, env = "SAMEBITS_OIDC_CLIENT_ID", value_name = "ID", requires = "oidc_issuer")]
    oidc_client_id: Option<String>,
    /// Better given in the environment, where other users cannot see it
    #[arg(long, env = "SAMEBITS_OIDC_CLIENT_SECRET", value_name = "SECRET", hide_env_values = true)]
    oidc_client_secret: Option<String>,
    /// The claim that lists a person's groups
    #[arg(long, env = "SAMEBITS_OIDC_CLAIM", value_name = "NAME", default_value = "groups")]
    oidc_claim: String,
    /// Give a group's members a role in a team, or in all if the team is *
    #[arg(long, env = "SAMEBITS_OIDC_GRANT", value_name = "GROUP=TEAM:ROLE", value_delimiter = ',')]
    oidc_grant: Vec<Grant>,
}

impl OidcOptions {
    pub fn config(&self) -> Option<OidcConfig> {
        Some(OidcConfig {
            issuer: self.oidc_issuer.clone()?,
            client_id: self.oidc_client_id.clone()?,
            client_secret: self.oidc_client_secret.clone()?,
            claim: self.oidc_claim.clone(),
            grants: self.oidc_grant.clone(),
        })
    }
}

/// The text is kept as it is, since tokens must name the issuer letter for letter.
fn issuer(text: &str) -> Result<String, url::ParseError> {
    Url::parse(text).map(|_| text.into())
}
