//! Each token's rate limit. Every server counts for itself.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use samebits_model::api::Role;
use samebits_model::ids::TokenId;

use crate::error::{Error, Result};

/// A token may spend this much of its allowance ahead of time.
const BURST: Duration = Duration::from_secs(20);
/// A whole pool of workers may share one token.
const WORKER_SHARE: u32 = 100;

/// For each token, when all that it has asked for will have been paid off.
#[derive(Default)]
pub struct RateLimiter(Mutex<HashMap<TokenId, Instant>>);

impl RateLimiter {
    /// Tokens come and go with CI jobs and sign-ins.
    pub fn forget_idle(&self) {
        let now = Instant::now();
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(|_, paid_at| *paid_at > now);
    }

    pub fn admit(&self, token: TokenId, role: Role, per_minute: u32) -> Result<()> {
        let allowance = if role == Role::Worker { per_minute.saturating_mul(WORKER_SHARE) } else { per_minute };
        let now = Instant::now();
        let mut debts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let paid_at = debts.entry(token).or_insert(now);
        if let Some(wait) = paid_at.saturating_duration_since(now).checked_sub(BURST) {
            return Err(Error::TooBusy {
                detail: format!("this token may make {allowance} requests a minute"),
                retry_after: wait,
            });
        }
        *paid_at = now.max(*paid_at) + Duration::from_secs(60) / allowance;
        Ok(())
    }
}
