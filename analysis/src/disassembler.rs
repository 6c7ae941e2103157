//! How the caller lends us a libLLVM.

/// Turns one module of bitcode into text, or says why it cannot. libLLVM crashes on some input, so whoever supplies
/// this keeps it in another process.
pub type Disassembler<'a> = &'a (dyn Fn(&[u8]) -> Result<Listing, String> + Sync);

pub struct Listing {
    pub text: Vec<u8>,
    /// Such as `LLVM 22`. Another version may print the same module in other words.
    pub printed_by: String,
}

/// The [`Disassembler`] of a machine without libLLVM.
pub fn no_disassembler(_bitcode: &[u8]) -> Result<Listing, String> {
    Err("no libLLVM was found".to_owned())
}
