//! The real program, with real Postgres, compilers, worker processes and Chromium.

mod access;
mod alerts;
mod api;
mod check;
mod ci_job;
mod dashboard;
mod diff;
mod factors;
mod faults;
mod fleet;
mod hooks;
mod isolation;
mod llvm;
mod queue;
mod replay;
mod replicas;
mod routes;
mod secrets;
mod sources;
mod storage;
mod supervisor;
mod support;
mod up;
