//! The part of a plan that stands in for chance. Only the supervisor applies it, so it can change within one sandbox.

use serde::{Deserialize, Serialize};

use crate::factor::Factor;
use crate::plan::Plan;

/// The factors whose value is a seed.
pub const SEEDED_FACTORS: [Factor; 4] = [Factor::Scheduling, Factor::Aslr, Factor::Heap, Factor::Random];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seeds {
    pub random: u64,
    /// Moves the heap, the stack and mapped memory, in place of the kernel's randomisation.
    pub addresses: Option<u64>,
    /// Shuffles the order in which `malloc` hands out blocks.
    pub heap: Option<u64>,
    /// `None` leaves the order to the kernel.
    pub schedule: Option<Schedule>,
}

/// Which of several parallel jobs or threads goes first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Schedule {
    NewestFirst,
    OldestFirst,
    Shuffled(u64),
    /// These jobs wait until no other can run. See [`Plan::delayed_jobs`].
    Delaying(Vec<u32>),
}

impl Plan {
    pub fn seeds(&self) -> Seeds {
        let fresh = u64::from(self.round) + 1 + ((self.epoch.timestamp() as u64) << 16);
        let seed = |factor| self.varies(factor).then_some(fresh);
        let schedule = |seed| match self.round % 4 {
            _ if !self.delayed_jobs.is_empty() => Schedule::Delaying(self.delayed_jobs.clone()),
            0 => Schedule::NewestFirst,
            1 => Schedule::OldestFirst,
            _ => Schedule::Shuffled(seed),
        };
        Seeds {
            random: seed(Factor::Random).unwrap_or(0),
            addresses: seed(Factor::Aslr).filter(|_| self.is_stress_round()),
            heap: seed(Factor::Heap),
            schedule: seed(Factor::Scheduling).map(schedule),
        }
    }
}
