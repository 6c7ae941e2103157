//! Reports on one check follow each other anyway, for its lock. They wait here, where they hold no connection.

use samebits_model::ids::CheckId;
use tokio::sync::{Mutex, Semaphore};

/// Checks share them by their ids.
const LINES: usize = 1024;

pub struct CompletionLimiter {
    lines: Vec<Mutex<()>>,
    /// Leaves connections for everything else.
    at_once: Semaphore,
}

impl CompletionLimiter {
    pub fn new(at_once: usize) -> Self {
        Self { lines: (0..LINES).map(|_| Mutex::new(())).collect(), at_once: Semaphore::new(at_once) }
    }

    /// The turn lasts until this is dropped.
    pub async fn wait(&self, check: CheckId) -> impl Sized {
        let line = self.lines[check.0.as_u128() as usize % LINES].lock().await;
        (line, self.at_once.acquire().await)
    }
}
