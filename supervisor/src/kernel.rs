//! The kernel's release and version.

use std::io;

use crate::Settings;
use crate::call::Call;

/// The length of each field of `utsname`.
const NAME_BYTES: usize = 65;

/// Amends an answer that the kernel has given.
pub fn amend_uname(call: &Call, settings: &Settings) -> io::Result<()> {
    let mut fields = Vec::new();
    for text in [&settings.kernel_release, &settings.kernel_version] {
        fields.extend(text.bytes().take(NAME_BYTES - 1));
        fields.resize((fields.len() + 1).next_multiple_of(NAME_BYTES), 0);
    }
    call.memory.write(call.arguments[0] + 2 * NAME_BYTES as u64, &fields)
}
