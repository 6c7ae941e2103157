//! Signs a finished check, as a Sigstore bundle with a DSSE envelope: the form that `cosign verify-blob-attestation` reads.

pub mod keys;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};

use crate::app::App;
use crate::checks::{Check, read};
use crate::driver::state;
use crate::error::{Error, Result};

const BUNDLE_TYPE: &str = "application/vnd.dev.sigstore.bundle.v0.3+json";
const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

/// With the key that is current now, so a rotation leaves no check without an attestation.
pub async fn bundle(app: &App, check: Check) -> Result<Value> {
    let (report, recipe) = (read::report(app, check).await?, read::recipe(&app.pool, check).await?);
    let done = state::done(&mut *app.pool.acquire().await?, check).await?;
    let statement = samebits_planner::attestation::statement(&report, &recipe, &done).map_err(Error::conflict)?;
    let payload = serde_json::to_vec(&statement)?;

    // DSSE signs the type with the payload, each after its length.
    let preamble = format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len());
    let (key, signature) = keys::sign(app, &[preamble.as_bytes(), &payload].concat()).await?;
    Ok(json!({
        "mediaType": BUNDLE_TYPE,
        "verificationMaterial": { "publicKey": { "hint": key } },
        "dsseEnvelope": {
            "payloadType": PAYLOAD_TYPE,
            "payload": BASE64_STANDARD.encode(payload),
            // cosign passes over a signature whose `keyid` is not in its own form.
            "signatures": [{ "sig": BASE64_STANDARD.encode(signature) }],
        },
    }))
}
