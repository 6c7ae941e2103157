//! The banner of a compiler, linker or runtime: a known tool's name with a version after it.

use std::sync::LazyLock;

use samebits_model::difference::Cause;

use super::{Pattern, pattern};

pub(super) static BANNER: Pattern = Pattern {
    pattern: LazyLock::new(|| {
        pattern(
            r"(?: (?: Debian | Ubuntu | Apple | Homebrew | GNU ) \x20 )?
            \b (?: GCC | gcc | g\+\+ | cc | clang | Clang | LLVM | LLD | ld | mold | rustc | cargo | javac | go | Go
                 | Python | nvcc | GNU \x20 (?: C[\w+]* | AS ) | Build-Jdk (?: -Spec )? | Created-By )
            :? \x20? (?: version \x20 )? (?: \( [^()\n]{1,60} \) \x20 )?
            \d+ (?: \.\d+ )+ [\w.+~-]* (?: \x20 \d{8} )? (?: \x20 \( [^()\n]{1,80} \) )?",
        )
    }),
    classify: |_| vec![Cause::ToolchainVersion],
};
