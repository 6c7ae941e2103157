//! A webhook receiver that verifies as the Standard Webhooks specification says, with none of the server's code.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use base64::prelude::*;
use hmac::{Hmac, KeyInit, Mac};
use serde_json::{Value, json};

use super::http_server::HttpServer;
use super::service::Service;
use super::{eventually, items, text};

pub struct Receiver {
    pub webhook: String,
    secret: String,
    pub state: Arc<Mutex<State>>,
    _server: HttpServer,
}

#[derive(Default)]
pub struct State {
    /// What to answer next; 200 once these are used up.
    pub answers: VecDeque<u16>,
    pub requests: Vec<(HeaderMap, String)>,
}

pub fn hmac(key: &[u8], message: &str) -> Vec<u8> {
    Hmac::<sha2::Sha256>::new_from_slice(key).unwrap().chain_update(message).finalize().into_bytes().to_vec()
}

pub fn standard_signature(secret: &str, id: &str, timestamp: &str, body: &str) -> String {
    let key = BASE64_STANDARD.decode(secret.strip_prefix("whsec_").unwrap()).unwrap();
    format!("v1,{}", BASE64_STANDARD.encode(hmac(&key, &format!("{id}.{timestamp}.{body}"))))
}

impl Receiver {
    /// `options` are further keys of the webhook.
    pub fn subscribe(service: &Service, mut options: Value) -> Self {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let receive = async move |headers: HeaderMap, body: String| {
            let mut state = shared.lock().unwrap();
            state.requests.push((headers, body));
            (StatusCode::from_u16(state.answers.pop_front().unwrap_or(200)).unwrap(), [("location", "/")])
        };
        let http_server = HttpServer::serve(Router::new().route("/", post(receive)));
        options["url"] = json!(http_server.url);
        let created = service.post("/api/v1/webhooks", options);
        Self {
            webhook: text(&created["id"]).into(),
            secret: text(&created["secret"]).into(),
            state,
            _server: http_server,
        }
    }

    pub fn deliveries(&self, service: &Service) -> Value {
        service.get(&format!("/api/v1/webhooks/{}/deliveries", self.webhook))["items"].take()
    }

    /// The verified body of every request, once nothing is left to send.
    pub fn settled(&self, service: &Service) -> Vec<Value> {
        eventually("deliveries settle", || {
            items(&self.deliveries(service)).all(|delivery| delivery["state"] != "pending").then_some(())
        });
        let verified = |(headers, body): &(HeaderMap, String)| {
            let header = |name| headers[name].to_str().unwrap();
            assert_eq!(
                header("webhook-signature"),
                standard_signature(&self.secret, header("webhook-id"), header("webhook-timestamp"), body)
            );
            assert!(
                chrono::Utc::now().timestamp().abs_diff(header("webhook-timestamp").parse().unwrap()) < 600
                    && body.len() < 20_000
            );
            serde_json::from_str(body).unwrap()
        };
        self.state.lock().unwrap().requests.iter().map(verified).collect()
    }

    pub fn types(&self, service: &Service) -> Vec<String> {
        self.settled(service).iter().map(|event| text(&event["type"]).into()).collect()
    }
}
