//! HMAC-SHA256, as forges and Standard Webhooks use it.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use samebits_model::digest::Digest;
use sha2::Sha256;

use crate::auth::random_bytes;

const PREFIX: &str = "whsec_";

pub fn new_standard_secret() -> String {
    format!("{PREFIX}{}", BASE64_STANDARD.encode(random_bytes::<32>()))
}

/// The `webhook-signature` header. `None` if the secret is not of the standard's form.
pub fn standard(secret: &str, id: &str, timestamp: &str, body: &[u8]) -> Option<String> {
    let key = BASE64_STANDARD.decode(secret.strip_prefix(PREFIX)?).ok()?;
    let signed = mac(&key, &[id.as_bytes(), b".", timestamp.as_bytes(), b".", body]);
    Some(format!("v1,{}", BASE64_STANDARD.encode(signed)))
}

pub fn hex(secret: &str, body: &[u8]) -> String {
    hex::encode(mac(secret.as_bytes(), &[body]))
}

/// Compares hashes, so the time taken says nothing of the expected text.
pub fn matches(given: &str, expected: &str) -> bool {
    Digest::of(given) == Digest::of(expected)
}

fn mac(key: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    let mut mac = Hmac::<Sha256>::new_from_slice(key).expect("HMAC takes a key of any length");
    parts.iter().for_each(|part| mac.update(part));
    mac.finalize().into_bytes().to_vec()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_standards_own_vector_holds() {
        let signed = super::standard(
            "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
            "msg_p5jXN8AQM9LWM0D4loKWxJek",
            "1614265330",
            br#"{"test": 2432232314}"#,
        );
        assert_eq!(signed.unwrap(), "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE=");
    }
}
