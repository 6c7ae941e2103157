//! What a report says about each cause.

use samebits_model::difference::Cause;

pub fn summary(cause: Cause) -> &'static str {
    match cause {
        Cause::Timestamp => "A date or time differs.",
        Cause::Path => "A path differs.",
        Cause::TempName => "A temporary name differs.",
        Cause::Address => "A memory address differs.",
        Cause::Ordering => "The same items are in another order.",
        Cause::Naming => "A generated label differs.",
        Cause::Hostname => "A host's name differs.",
        Cause::Username => "A user's name or id differs.",
        Cause::SystemInfo => "A fact about the machine differs.",
        Cause::Environment => "The value of an environment variable differs.",
        Cause::LocaleText => "Text is written for another locale.",
        Cause::Permissions => "The permissions differ.",
        Cause::Ownership => "The owner differs.",
        Cause::RandomBytes => "A value that looks random differs.",
        Cause::ToolchainVersion => "A tool's version differs.",
        Cause::Compression => "The same content is compressed in another way.",
        Cause::Code => "The code differs.",
        Cause::Content => "The content differs.",
        Cause::BuildId => "The build id differs.",
        Cause::Checksum => "A checksum differs.",
        Cause::Offset => "An offset or address has shifted.",
        Cause::Size => "A size differs.",
    }
}

pub fn remedy(cause: Cause) -> Option<&'static str> {
    Some(match cause {
        Cause::Timestamp => "Take the time from SOURCE_DATE_EPOCH, in UTC, or leave it out.",
        Cause::Path => "Use relative paths, or map the folder: -ffile-prefix-map, --remap-path-prefix, -trimpath.",
        Cause::TempName => "Give the intermediate file a fixed name, or one made from its input.",
        Cause::Address => "Number things in the order of their creation, not by their address.",
        Cause::Ordering => "Sort the inputs with LC_ALL=C, and do not iterate over hash tables or finished jobs.",
        Cause::Naming => "Make labels from the input alone; -frandom-seed and -C metadata fix a compiler's own.",
        Cause::Hostname => "Leave the host's name out, or let the packager set a fixed one.",
        Cause::Username => "Leave the user out, or let the packager set a fixed name.",
        Cause::SystemInfo => "Ask about the machine when the program runs, not when it is built.",
        Cause::Environment => "Do not record the variable, or set it to a fixed value in the build.",
        Cause::LocaleText => "Run the step with LC_ALL=C.UTF-8.",
        Cause::Permissions => "Set the modes when packing (tar --mode=u=rwX,go=rX), or fix the umask.",
        Cause::Ownership => "Pack as root: tar --owner=0 --group=0 --numeric-owner, dpkg-deb --root-owner-group.",
        Cause::RandomBytes => "Derive the value from the inputs, or seed the generator with a constant.",
        Cause::ToolchainVersion => "Pin the toolchain, or do not record its version (-fno-ident).",
        Cause::Compression => "Fix the compressor, its level and its number of threads.",
        Cause::Code => {
            "Compare the compiler's arguments and generated sources; if they are equal, suspect the compiler."
        }
        Cause::BuildId => "Link with --build-id=sha1; if the file was stripped, compare the builds before stripping.",
        Cause::Checksum => "Compare the files that the checksum was taken from.",
        Cause::Content | Cause::Offset | Cause::Size => return None,
    })
}
