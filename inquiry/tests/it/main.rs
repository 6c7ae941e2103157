//! The inquiry against simulated builds, whose faults are known.

mod blame;
mod hosts;
mod simulation;
