fn main() {
    // `sqlx::migrate!` cannot tell cargo to watch for new files.
    println!("cargo::rerun-if-changed=migrations");
}
