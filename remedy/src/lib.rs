//! Origins in; a patch out.
