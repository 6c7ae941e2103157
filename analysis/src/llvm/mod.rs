//! LLVM IR, as text and as bitcode.
//!
//! Bitcode is read twice. Its records (`bitcode`) need nothing installed and hide nothing, but one new constant
//! renumbers them all. Its text (`text`) is plain to read, but needs a libLLVM and hides use-list orders, summaries
//! and pointee types. So the text says what changed, and the records say what else did.

mod bitcode;
mod compare;
mod outline;
mod text;

pub use self::compare::compare;
pub use self::outline::{Detail, Outliner};

/// Turns one module of bitcode into text, or says why it cannot. libLLVM crashes on some input, so whoever supplies
/// this keeps it in another process.
pub type Disassembler<'a> = &'a (dyn Fn(&[u8]) -> Result<Listing, String> + Sync);

pub struct Listing {
    pub text: Vec<u8>,
    /// Such as `LLVM 22`. Another version may print the same module in other words.
    pub printed_by: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    Text,
    Bitcode,
}

/// Text past this size is compared line by line.
const LARGEST_TEXT: usize = 1 << 30;

pub fn form(bytes: &[u8]) -> Option<Form> {
    if bytes.starts_with(bitcode::MAGIC) {
        return Some(Form::Bitcode);
    }
    (bytes.len() <= LARGEST_TEXT && text::module::is_ir(bytes)).then_some(Form::Text)
}

/// The [`Disassembler`] of a machine without libLLVM.
pub fn no_printer(_bitcode: &[u8]) -> Result<Listing, String> {
    Err("no libLLVM was found".to_owned())
}
