//! LLVM IR, as text and as bitcode.
//!
//! Bitcode is read twice. Its records (`bitcode`) need nothing installed and hide nothing, but one new constant
//! renumbers them all. Its text (`text`) is plain to read, but needs a libLLVM and hides use-list orders, summaries
//! and pointee types. So the text says what changed, and the records say what else did.

mod bitcode;
mod compare;
mod outline;
mod text;

use samebits_model::digest::Digest;
use samebits_model::section::{Hashing, Level};

pub use self::compare::compare;
pub use self::outline::{Detail, Outliner};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Text,
    Bitcode,
}

/// Text past this size is compared line by line.
const LARGEST_TEXT: usize = 1 << 30;

/// Of a text that holds one function. Orders count, and names only if `sees_names`.
pub fn function_hash(text: &[u8], sees_names: bool) -> Option<Digest> {
    let module = text::module::Module::parse(text);
    let hashing = Hashing { level: Level::Exact, ignores_names: !sees_names, ..Hashing::default() };
    let mut resolver = text::resolver::Resolver::new(&module, None);
    (module.globals.len() == 1).then(|| text::hashes::of_global(&mut resolver, 0, hashing).global)
}

pub fn form(bytes: &[u8]) -> Option<Form> {
    if bytes.starts_with(bitcode::MAGIC) {
        return Some(Form::Bitcode);
    }
    (bytes.len() <= LARGEST_TEXT && text::module::is_ir(bytes)).then_some(Form::Text)
}
