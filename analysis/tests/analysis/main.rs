//! Every sample here is made by a real tool while the test runs.

mod archives;
mod causes;
mod code;
mod limits;
mod objects;
mod properties;
mod support;
