//! The only way in which the server calls a user's URL.
//!
//! Names are checked where they are resolved for the connection, so a name that changes its address gains nothing.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use reqwest::{Client, Method, RequestBuilder, Response, redirect};
use samebits_model::address::may_reach;
use serde::de::DeserializeOwned;
use url::{Host, Url};

pub const TIMEOUT: Duration = Duration::from_secs(15);
const ANSWER_BYTES: usize = 4 << 20;

pub struct Outbound {
    client: Client,
    guard: Guard,
}

#[derive(Clone)]
struct Guard(Arc<[IpNet]>);

impl Outbound {
    pub fn new(allowed: &[IpNet]) -> Result<Self> {
        let guard = Guard(allowed.into());
        // A proxy would resolve names for us, and a redirect could lead anywhere.
        let client = Client::builder().no_proxy().redirect(redirect::Policy::none()).dns_resolver(guard.clone());
        Ok(Self { client: client.timeout(TIMEOUT).user_agent("samebits").build()?, guard })
    }

    pub fn request(&self, method: Method, url: &Url) -> Result<RequestBuilder> {
        // An address that is written out never reaches the resolver.
        match url.host() {
            Some(Host::Ipv4(address)) => self.guard.check(address.into())?,
            Some(Host::Ipv6(address)) => self.guard.check(address.into())?,
            _ => {}
        }
        Ok(self.client.request(method, url.clone()))
    }

    /// Refuses early what would be refused when it is called. A name that does not resolve yet may do so later.
    pub async fn vet(&self, url: &Url) -> Result<()> {
        drop(self.request(Method::POST, url)?);
        let Some(name) = url.domain() else { return Ok(()) };
        match tokio::time::timeout(Duration::from_secs(3), tokio::net::lookup_host((name, 0))).await {
            Ok(Ok(addresses)) => self.guard.keep_allowed(addresses.collect()).map(drop),
            _ => Ok(()),
        }
    }
}

/// Whoever answers could send without end.
pub async fn read_json<T: DeserializeOwned>(response: &mut Response) -> Result<T> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        body.extend(chunk);
        ensure!(body.len() <= ANSWER_BYTES, "the answer is too long");
    }
    // The parser's own message would quote the answer.
    serde_json::from_slice(&body).ok().context("the answer is not the JSON that was expected")
}

impl Guard {
    fn check(&self, address: IpAddr) -> Result<()> {
        ensure!(
            may_reach(address, &self.0),
            "{address} is a private or local address; the operator can allow it in SAMEBITS_WEBHOOK_ALLOW"
        );
        Ok(())
    }

    fn keep_allowed(&self, mut addresses: Vec<std::net::SocketAddr>) -> Result<Addrs> {
        addresses.sort_by_key(|address| self.check(address.ip()).is_err());
        addresses.first().map_or(Ok(()), |best| self.check(best.ip()))?;
        addresses.retain(|address| self.check(address.ip()).is_ok());
        Ok(Box::new(addresses.into_iter()))
    }
}

impl Resolve for Guard {
    fn resolve(&self, name: Name) -> Resolving {
        let guard = self.clone();
        Box::pin(async move { Ok(guard.keep_allowed(tokio::net::lookup_host((name.as_str(), 0)).await?.collect())?) })
    }
}
