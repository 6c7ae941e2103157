//! Renews all of a worker's leases with one request, whichever of them asks first.

use std::collections::BTreeSet;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use samebits_model::ids::LeaseId;

use super::SHORT_CALL;
use crate::client::{Call, CallError, Client};

#[derive(Default)]
pub struct Renewals(Mutex<State>);

#[derive(Default)]
struct State {
    held: BTreeSet<LeaseId>,
    /// When the last request began, unless that failed.
    asked_at: Option<Instant>,
}

impl Renewals {
    pub fn add(&self, lease: LeaseId) {
        let mut state = self.lock();
        if state.held.is_empty() {
            state.asked_at = Some(Instant::now());
        }
        state.held.insert(lease);
    }

    pub fn remove(&self, lease: LeaseId) {
        self.lock().held.remove(&lease);
    }

    /// Whether the lease still holds, as far as is known.
    pub fn renew(&self, client: &Client, lease: LeaseId, interval: Duration) -> Result<bool, CallError> {
        let mut state = self.lock();
        if state.asked_at.is_some_and(|time| time.elapsed() < interval) {
            return Ok(state.held.contains(&lease));
        }
        state.asked_at = Some(Instant::now());
        let request = client.post("leases/renewal").json(&state.held).timeout(SHORT_CALL);
        drop(state);

        let answer = request.call_for::<BTreeSet<LeaseId>>();
        let mut state = self.lock();
        let ended = answer.inspect_err(|_| state.asked_at = None)?;
        state.held.retain(|lease| !ended.contains(lease));
        Ok(state.held.contains(&lease))
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
