//! One Postgres for all the tests, in which each gets a database of its own.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, mpsc};
use std::thread;

use samebits_server::postgres::Cluster;
use sqlx::postgres::PgPool;

use super::{folder, stderr};

const SETTINGS: &str = "fsync = off\nmax_connections = 1000\n";

/// The URL of the database `postgres`. Each new one is a copy of `template1`, which has been migrated.
static SHARED: LazyLock<String> = LazyLock::new(|| {
    let (started, url) = mpsc::channel();
    // A cluster lasts as long as the thread that started it.
    thread::spawn(move || {
        let home = folder(&[]);
        drop(Cluster::start(home.path()).unwrap());
        fs::write(home.path().join("data/postgresql.auto.conf"), SETTINGS).unwrap();
        let cluster = Cluster::start(home.path()).unwrap();
        let socket_folder = cluster.url().split(['=', '&']).nth(1).unwrap().to_owned();
        let mut cleaner = remove_at_exit([home.path(), socket_folder.as_ref()]);
        migrate(&named(&cluster.url(), "template1"));
        started.send(cluster.url()).unwrap();
        let _pipe = cleaner.stdin.take();
        cleaner.wait().unwrap();
    });
    url.recv().expect("the shared Postgres did not start")
});

/// Returns its URL.
pub fn create() -> String {
    static COUNT: AtomicU32 = AtomicU32::new(0);
    let name = format!("test{}", COUNT.fetch_add(1, Ordering::Relaxed));
    sql(&SHARED, &format!("create database {name}"));
    named(&SHARED, &name)
}

/// One line for each row, with `|` between columns.
pub fn sql(url: &str, query: &str) -> String {
    let output = Command::new("psql").args(["-XAtq", url, "-c", query]).output().unwrap();
    assert!(output.status.success(), "{query}: {}", stderr(&output));
    String::from_utf8_lossy(&output.stdout).trim().into()
}

fn named(url: &str, database: &str) -> String {
    url.replace("///postgres?", &format!("///{database}?"))
}

fn migrate(url: &str) {
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let pool = PgPool::connect(url).await.unwrap();
        samebits_server::MIGRATOR.run(&pool).await.unwrap();
        pool.close().await;
    });
}

/// A static value is never dropped. The shell's input ends when this process does.
fn remove_at_exit(folders: [&Path; 2]) -> std::process::Child {
    let mut command = Command::new("sh");
    command.args(["-c", "read -r _; sleep 2; rm -rf \"$@\"", "sh"]).args(folders);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}
