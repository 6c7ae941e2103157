//! Verifies an OpenID Connect token, and keeps the claims that no standard names.

use openidconnect::core::{
    CoreGenderClaim, CoreIdTokenVerifier, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm,
};
use openidconnect::{AdditionalClaims, IdToken, IdTokenClaims, NonceVerifier};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::unauthorized;
use crate::error::Result;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct OtherClaims {
    #[serde(flatten)]
    pub by_name: Map<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

pub type Claims = IdTokenClaims<OtherClaims, CoreGenderClaim>;
type Token = IdToken<OtherClaims, CoreGenderClaim, CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm>;

pub fn verify(token: &str, verifier: &CoreIdTokenVerifier, nonce: impl NonceVerifier) -> Result<Claims> {
    let token: Token = token.trim().parse().map_err(|_| unauthorized("this is not an OpenID Connect token"))?;
    let claims = token.into_claims(verifier, nonce);
    claims.map_err(|error| unauthorized(&format!("the identity token is not valid: {:#}", anyhow::Error::from(error))))
}

impl OtherClaims {
    /// A claim may be one text or a list of them.
    pub fn texts(&self, name: &str) -> Vec<&str> {
        match self.by_name.get(name) {
            Some(Value::Array(values)) => values.iter().filter_map(Value::as_str).collect(),
            other => other.and_then(Value::as_str).into_iter().collect(),
        }
    }
}
