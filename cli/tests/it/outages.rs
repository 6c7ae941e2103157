//! Postgres behind a pooler, and Postgres away.

use std::process::{Command, Stdio};

use reqwest::Method;
use samebits_server::postgres::Cluster;

use crate::support::service::{Service, answer};
use crate::support::{Process, database, eventually, folder, free_port, recipe, shell};

#[test]
fn while_postgres_is_down_requests_get_503_and_afterwards_their_answers() {
    let home = folder(&[]);
    let cluster = Cluster::start(home.path()).unwrap();
    // Each start of a cluster has a new folder for its socket.
    let link_socket = |cluster: &Cluster| {
        let (url, link) = (cluster.url(), format!("{}/socket", home.path().display()));
        let socket = url.split(['=', '&']).nth(1).unwrap();
        shell(home.path(), &format!("ln -sfn {socket} {link}"));
        url.replace(socket, &link)
    };
    let service = Service::start_with(&["--workers", "0", "--database-url", &link_socket(&cluster)]);
    let status = |path: &str| answer(service.request(Method::GET, path)).status;
    drop(cluster);
    assert_eq!(["/api/v1/checks", "/", "/readyz", "/healthz"].map(status), [503, 503, 503, 200]);
    let cluster = Cluster::start(home.path()).unwrap();
    link_socket(&cluster);
    eventually("it answers again", || (status("/api/v1/checks") == 200).then_some(()));
}

#[test]
fn pgbouncer_in_session_mode_carries_a_check() {
    let (url, port) = (database::create(), free_port());
    let [name, socket, user] = ["current_database()", "current_setting('unix_socket_directories')", "current_user"]
        .map(|value| database::sql(&url, &format!("select {value}")));
    let settings = format!(
        "[databases]\n{name} = host={socket} user={user}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n\
         unix_socket_dir =\nauth_type = any\npool_mode = session\n"
    );
    let home = folder(&[("settings.ini", &settings)]);
    let mut command = Command::new("/usr/sbin/pgbouncer");
    // It will not run as root, and only the socket's owner can reach the socket.
    if nix::unistd::geteuid().is_root() {
        command.args(["-u", &shell(home.path(), &format!("stat -c %U {socket}"))]);
    }
    let _pooler = Process(
        command
            .arg("settings.ini")
            .current_dir(&home)
            .stderr(Stdio::null())
            .spawn()
            .expect("this test needs pgbouncer"),
    );
    eventually("the pooler answers", || std::net::TcpStream::connect(("127.0.0.1", port)).ok());

    let service = Service::start_with(&[
        "--workers",
        "1",
        "--database-url",
        &format!("postgres://{user}@127.0.0.1:{port}/{name}"),
    ]);
    let check = service.submit(&recipe("uname -n > out", "source.files = {}\nverdict_only = true"));
    assert_eq!(service.ended(&check)["verdict"], "nondeterministic");
}
