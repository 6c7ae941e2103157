//! The inquiry against simulated builds, whose faults are known.

mod blame;
mod hidden_faults;
mod hosts;
mod simulation;
mod standing;
