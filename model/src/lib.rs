//! The words that every part of samebits shares. No I/O happens here.

pub mod address;
pub mod against;
pub mod api;
pub mod artifact;
pub mod attestation;
pub mod audit;
pub mod coverage;
pub mod difference;
pub mod digest;
pub mod event;
pub mod factor;
pub mod fix;
pub mod history;
pub mod ids;
pub mod image;
pub mod image_build;
pub mod inspection;
pub mod limits;
pub mod line;
pub mod machine;
pub mod package;
pub mod pass;
pub mod plan;
pub mod programs;
pub mod project;
pub mod protocol;
pub mod race;
pub mod recipe;
pub mod report;
pub mod section;
pub mod seeds;
pub mod slice;
pub mod step;
pub mod stress;
pub mod study;
pub mod task;
pub mod task_error;
pub mod text;
pub mod trace;
pub mod workload;

/// The version of the JSON that `check`, `diff` and the API print. New fields and values do not raise it.
pub const SCHEMA_VERSION: u32 = 1;
