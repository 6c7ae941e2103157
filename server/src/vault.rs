//! Encrypts what must be read back, so that the database alone gives no secret away.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use chacha20poly1305::aead::{Aead, KeyInit, Payload};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use samebits_model::digest::Digest;

use crate::auth::token_file::write_private;
use crate::auth::{new_secret, random_bytes};

const NONCE_BYTES: usize = 24;
const SHORTEST_KEY: usize = 32;

pub struct Vault(XChaCha20Poly1305);

impl Vault {
    /// Makes the key if the file is missing.
    pub fn with_key_in(file: &Path) -> Result<Self> {
        if !file.exists() {
            write_private(file, &new_secret(""))?;
        }
        let key = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
        ensure!(
            key.trim().len() >= SHORTEST_KEY,
            "the key in {} must be at least {SHORTEST_KEY} random characters",
            file.display()
        );
        Ok(Self(XChaCha20Poly1305::new(&Digest::of(key.trim()).0.into())))
    }

    /// The result opens only for the same `owner`, so it is of no use in another row.
    pub fn seal(&self, owner: &str, secret: &str) -> Result<Vec<u8>> {
        let nonce = random_bytes::<NONCE_BYTES>();
        let sealed = self.0.encrypt(&XNonce::from(nonce), Payload { msg: secret.as_bytes(), aad: owner.as_bytes() });
        Ok([&nonce[..], &sealed.map_err(|_| anyhow!("cannot encrypt a secret"))?].concat())
    }

    pub fn open(&self, owner: &str, sealed: &[u8]) -> Result<String> {
        let (nonce, msg) = sealed.split_first_chunk::<NONCE_BYTES>().context("a stored secret is cut short")?;
        let secret = self.0.decrypt(&XNonce::from(*nonce), Payload { msg, aad: owner.as_bytes() });
        Ok(String::from_utf8(
            secret.map_err(|_| anyhow!("a stored secret does not open with this server's secret key"))?,
        )?)
    }
}
