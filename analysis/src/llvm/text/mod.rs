//! Reads textual IR without a grammar of its instructions.
//!
//! Every token counts unless a rule here says that it is a mere name, so a flag that LLVM adds later needs no change.

pub mod body;
mod flow;
pub mod hashes;
pub mod line;
pub mod module;
pub mod references;
pub mod resolver;
pub mod tokens;
