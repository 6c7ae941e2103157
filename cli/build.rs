fn main() {
    // `include_dir!` cannot tell cargo to watch for new files.
    println!("cargo::rerun-if-changed=demo");
}
