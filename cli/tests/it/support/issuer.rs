//! Signs identity tokens as GitHub and GitLab do for CI jobs, with openssl and none of the server's code.

use axum::http::HeaderMap;
use axum::routing::get;
use axum::{Json, Router};
use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::http_server::HttpServer;
use super::{folder, shell};

pub struct Issuer {
    pub server: HttpServer,
    home: TempDir,
}

impl Issuer {
    pub fn start() -> Self {
        let home = folder(&[]);
        let modulus =
            shell(home.path(), "openssl genrsa -out key 2048; openssl rsa -in key -noout -modulus | cut -d= -f2");
        let key = json!({ "kty": "RSA", "kid": "one", "use": "sig", "n": BASE64_URL_SAFE_NO_PAD.encode(hex::decode(modulus).unwrap()), "e": "AQAB" });
        let discovery = async |headers: HeaderMap| {
            Json(json!({ "jwks_uri": format!("http://{}/keys", headers["host"].to_str().unwrap()) }))
        };
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(discovery))
            .route("/keys", get(Json(json!({ "keys": [key] }))));
        Self { server: HttpServer::serve(routes), home }
    }

    /// `changes` join the claims of a valid token, or replace them.
    pub fn sign(&self, audience: &str, changes: Value) -> String {
        let now = chrono::Utc::now().timestamp();
        let mut claims =
            json!({ "iss": self.server.url, "aud": audience, "sub": "a job", "iat": now, "exp": now + 3600 });
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        let parts = [json!({ "alg": "RS256", "typ": "JWT", "kid": "one" }), claims];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let sign = format!("printf %s {signed} | openssl dgst -sha256 -sign key | basenc --base64url -w0 | tr -d =");
        format!("{signed}.{}", shell(self.home.path(), &sign))
    }
}
