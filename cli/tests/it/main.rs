//! The real program, with real Postgres, compilers, worker processes and Chromium.

mod access;
mod api;
mod check;
mod dashboard;
mod diff;
mod factors;
mod fleet;
mod isolation;
mod sources;
mod support;
mod up;
