//! Talks to a server: the API's client, and the daemon that leases tasks and has an executor do them.

pub mod client;
pub mod daemon;
