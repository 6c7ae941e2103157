//! What goes out: events to webhooks, and statuses and comments to forges.
//!
//! Each is a row in `deliveries`, written in the transaction that causes it. [`dispatch`] sends the rows.

pub mod deliveries;
pub mod dispatch;
pub mod events;
pub mod forge;
pub mod outbound;
mod slack;
pub mod webhooks;
