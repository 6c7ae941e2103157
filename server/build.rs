fn main() {
    // `sqlx::migrate!` cannot tell cargo to watch for new files.
    println!("cargo::rerun-if-changed=migrations");

    // Queries are checked against `.sqlx`, whatever DATABASE_URL says, unless scripts/prepare-sql is renewing it.
    println!("cargo::rerun-if-env-changed=SQLX_OFFLINE");
    if std::env::var_os("SQLX_OFFLINE").is_none() {
        println!("cargo::rustc-env=SQLX_OFFLINE=true");
    }
}
