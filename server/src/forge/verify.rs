//! Checks a hook's signature, before its JSON is parsed.

use axum::http::HeaderMap;
use chrono::Utc;

use super::payload::json_in_form;
use crate::extract::header;
use crate::signature::{self, matches};

const TOLERANCE_SECONDS: u64 = 300;

/// Forgejo sends Gitea's and GitHub's headers too, and Gitea sends GitHub's, so the order matters.
const CREDENTIALS: [&str; 5] =
    ["x-forgejo-signature", "x-gitea-signature", "x-hub-signature-256", "x-gitlab-token", "webhook-signature"];

/// Without any of these, the body is not worth reading.
pub fn has_credentials(headers: &HeaderMap) -> bool {
    CREDENTIALS.iter().any(|name| headers.contains_key(*name))
}

pub fn is_signed(secret: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let [forgejo, gitea, github, gitlab, standard] = CREDENTIALS.map(|name| header(headers, name));
    if let Some(given) = forgejo.or(gitea) {
        // For a form, these two sign the JSON inside it.
        return matches(given, &signature::hex(secret, json_in_form(body).as_deref().map_or(body, str::as_bytes)));
    }
    if let Some(given) = github.and_then(|given| given.strip_prefix("sha256=")) {
        return matches(given, &signature::hex(secret, body));
    }
    gitlab.is_some_and(|token| matches(token, secret))
        || standard.is_some_and(|given| is_standard(secret, given, headers, body))
}

fn is_standard(secret: &str, given: &str, headers: &HeaderMap, body: &[u8]) -> bool {
    let Some((id, timestamp)) = header(headers, "webhook-id").zip(header(headers, "webhook-timestamp")) else {
        return false;
    };
    let is_fresh =
        timestamp.parse::<i64>().is_ok_and(|sent| sent.abs_diff(Utc::now().timestamp()) <= TOLERANCE_SECONDS);
    is_fresh
        && signature::standard(secret, id, timestamp, body)
            .is_some_and(|expected| given.split(' ').any(|one| matches(one, &expected)))
}
