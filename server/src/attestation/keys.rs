//! The keys that sign attestations. One is current; of the retired ones only the public half is kept.

use p256::ecdsa::signature::Signer;
use p256::ecdsa::{self, DerSignature};
use p256::pkcs8::{EncodePublicKey, LineEnding};
use samebits_model::attestation::SigningKey;
use samebits_model::audit::AuditAction;
use samebits_model::digest::Digest;
use sqlx::{PgExecutor, PgPool};

use crate::app::App;
use crate::audit::Actor;
use crate::auth::random_bytes;
use crate::error::{Error, Result};
use crate::vault::Vault;

/// Makes a key, unless one is current.
pub async fn ensure_one(executor: impl PgExecutor<'_>, vault: &Vault) -> anyhow::Result<()> {
    // One number in four billion is too large for the curve.
    let key = loop {
        if let Ok(key) = ecdsa::SigningKey::from_slice(&random_bytes::<32>()) {
            break key;
        }
    };
    let id = Digest::of(key.verifying_key().to_public_key_der()?.as_bytes()).to_string();
    sqlx::query!(
        "insert into signing_keys (id, public_key, private_key) values ($1, $2, $3) on conflict do nothing",
        id,
        key.verifying_key().to_public_key_pem(LineEnding::LF)?,
        vault.seal(&owner(&id), &hex::encode(key.to_bytes()))?
    )
    .execute(executor)
    .await?;
    Ok(())
}

pub async fn rotate(app: &App, by: Actor<'_>) -> Result<SigningKey> {
    let mut transaction = app.pool.begin().await?;
    // A second rotation must retire the first one's key, and not find none.
    sqlx::query!("lock table signing_keys in exclusive mode").execute(&mut *transaction).await?;
    sqlx::query!("update signing_keys set private_key = null, retired_at = now() where retired_at is null")
        .execute(&mut *transaction)
        .await?;
    ensure_one(&mut *transaction, &app.vault).await?;
    let key = list(&mut *transaction).await?.swap_remove(0);
    by.record_for(&mut transaction, None, AuditAction::RotatedSigningKey, &key.id).await?;
    transaction.commit().await?;
    Ok(key)
}

/// The current one first, and then the newest.
pub async fn list(executor: impl PgExecutor<'_>) -> Result<Vec<SigningKey>> {
    let keys = sqlx::query_as!(
        SigningKey,
        "select id, public_key, created_at, retired_at from signing_keys order by retired_at desc nulls first"
    );
    Ok(keys.fetch_all(executor).await?)
}

/// By its id, or as `current`.
pub async fn find(pool: &PgPool, name: &str) -> Result<SigningKey> {
    let is_it = |key: &SigningKey| key.id == name || (name == "current" && key.retired_at.is_none());
    list(pool).await?.into_iter().find(is_it).ok_or_else(|| Error::not_found("key"))
}

/// Returns the current key's id, and its signature in DER.
pub async fn sign(app: &App, message: &[u8]) -> anyhow::Result<(String, Vec<u8>)> {
    let row = sqlx::query!(r#"select id, private_key as "sealed!" from signing_keys where retired_at is null"#);
    let row = row.fetch_one(&app.pool).await?;
    let key = ecdsa::SigningKey::from_slice(&hex::decode(app.vault.open(&owner(&row.id), &row.sealed)?)?)?;
    let signature: DerSignature = key.sign(message);
    Ok((row.id, signature.as_bytes().into()))
}

fn owner(id: &str) -> String {
    format!("signing key {id}")
}
