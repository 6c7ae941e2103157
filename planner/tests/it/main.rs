//! The planner against simulated builds, whose faults are known.

mod bisection;
mod blame;
mod fixes;
mod hidden_faults;
mod hosts;
mod regressions;
mod simulation;
mod traced;
