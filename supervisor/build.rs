//! Compiles the library that builds preload. Cargo cannot yet make one crate's library an input of another.

use std::env;
use std::process::Command;

const SOURCE: &str = "preload/shuffle_malloc.rs";

fn main() {
    println!("cargo::rerun-if-changed={SOURCE}");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    // Under `cargo clippy`, the wrapper lints this source too.
    let wrapper = env::var("RUSTC_WORKSPACE_WRAPPER").ok().filter(|wrapper| !wrapper.is_empty());
    let programs: Vec<_> = wrapper.into_iter().chain([variable("RUSTC")]).collect();
    let options = ["opt-level=2", "panic=abort", "strip=symbols", "target-feature=-crt-static", "link-arg=-nostdlib"];
    let linker = env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}"));
    let status = Command::new(&programs[0])
        .args(&programs[1..])
        .args([SOURCE, "--edition=2024", "--crate-type=cdylib"])
        .args(["--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")])
        .args(options.map(|option| format!("-C{option}")))
        .args(linker)
        .status();
    assert!(status.is_ok_and(|status| status.success()), "cannot compile {SOURCE}");
}
