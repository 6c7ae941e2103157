//! The first tokens of an installation, which live in files because nobody can yet ask for one.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use samebits_model::api::Role;
use tempfile::NamedTempFile;

use super::tokens::TokenRow;
use super::{Teams, new_secret, tokens};
use crate::app::App;
use crate::error::Error;

const SHORTEST: usize = 32;

/// Accepts the token that the operator put in the file, and writes a new one if there is none or it was revoked.
pub async fn keep(app: &App, file: &Path, name: &str, role: Role) -> Result<String> {
    if file.exists() {
        let secret =
            std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?.trim().to_owned();
        ensure!(secret.len() >= SHORTEST, "the token in {} must be at least {SHORTEST} characters", file.display());
        TokenRow::new(name, role, Teams(None)).store(&app.pool, &secret).await?;
        match tokens::find(app, &secret).await {
            Ok(_) => return Ok(secret),
            Err(Error::Refused(_)) => tracing::warn!("the token in {} was revoked; writing a new one", file.display()),
            Err(trouble) => return Err(trouble.into()),
        }
    }
    let secret = new_secret(tokens::PREFIX);
    TokenRow::new(name, role, Teams(None)).store(&app.pool, &secret).await?;
    write_private(file, &secret)?;
    Ok(secret)
}

/// The file appears whole or not at all, with mode 0600.
pub fn write_private(file: &Path, secret: &str) -> Result<()> {
    let written = NamedTempFile::new_in(file.parent().unwrap_or(file)).and_then(|mut draft| {
        writeln!(draft, "{secret}")?;
        draft.as_file().sync_all()?;
        Ok(draft.persist(file)?)
    });
    written.map(drop).with_context(|| format!("cannot write {}", file.display()))
}
