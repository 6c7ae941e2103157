//! Every sample here is made by a real tool while the test runs.

mod archives;
mod causes;
mod code;
mod contents;
mod debug_information;
mod formats;
mod ir;
mod ir_hashes;
mod ir_mutations;
mod limits;
mod objects;
mod offload;
mod properties;
mod support;
