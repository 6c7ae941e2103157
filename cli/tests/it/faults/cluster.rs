//! Postgres, SeaweedFS, two servers and three workers, each in a container with its own address on a closed network.
//!
//! The image is all but empty, and this machine's `/usr` is mounted into it, so nothing is pulled or built.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use sqlx::postgres::PgPoolOptions;
use sqlx::{AssertSqlSafe, PgPool, Row};
use tempfile::TempDir;
use tokio::runtime::Runtime;

use crate::support::seaweed;
use crate::support::{PROGRAM, eventually, folder, shell, stderr};

pub const SERVERS: [&str; 2] = ["server-1", "server-2"];
pub const WORKERS: [&str; 3] = ["worker-1", "worker-2", "worker-3"];
pub const LEASE_SECONDS: u64 = 10;
pub const ADMIN_TOKEN: &str = "the-admin-token-of-the-fault-test-site";
const WORKER_TOKEN: &str = "the-worker-token-of-the-fault-test-site";
/// In the order of their addresses. The first is this machine.
const PARTS: [&str; 8] = ["gateway", "postgres", "store", "server-1", "server-2", "worker-1", "worker-2", "worker-3"];

pub struct TestCluster {
    /// Of the image and the network, and the start of each container's.
    name: String,
    subnet: String,
    home: TempDir,
    pool: OnceLock<PgPool>,
    runtime: Runtime,
}

impl TestCluster {
    pub fn start() -> Self {
        let process = std::process::id();
        let cluster = Self {
            name: format!("samebits-faults-{process}"),
            subnet: format!("10.213.{}", process % 250),
            pool: OnceLock::new(),
            runtime: Runtime::new().unwrap(),
            home: folder(&[
                ("shared/admin-token", ADMIN_TOKEN),
                ("shared/worker-token", WORKER_TOKEN),
                ("shared/secret-key", "the-secret-key-of-the-fault-test-site"),
            ]),
        };
        let (name, subnet) = (&cluster.name, &cluster.subnet);
        let weed = std::env::split_paths(&std::env::var_os("PATH").unwrap())
            .map(|folder| folder.join("weed"))
            .find(|file| file.exists());
        shell(
            cluster.home.path(),
            &format!(
                "mkdir -p image/etc/ssl/certs image/usr image/sbin image/root cache; mkdir -m 1777 image/tmp postgres store
                 for top in bin lib lib64; do ln -s usr/$top image/$top; done
                 cp -a /etc/alternatives /etc/ld.so.cache /etc/passwd /etc/group image/etc
                 cp /etc/ssl/certs/ca-certificates.crt image/etc/ssl/certs
                 echo 'multi on' > image/etc/host.conf
                 cp {PROGRAM:?} shared/samebits; cp {:?} shared/weed
                 tar -C image -c . | docker import - {name}
                 docker network create --internal --subnet {subnet}.0/24 --gateway {subnet}.1 {name}",
                weed.expect(seaweed::MISSING)
            ),
        );
        cluster.start_stores();
        SERVERS.into_iter().for_each(|server| cluster.start_server(server));
        WORKERS.into_iter().enumerate().for_each(|(number, worker)| cluster.start_worker(number, worker));
        cluster
    }

    fn start_stores(&self) {
        let programs = shell(Path::new("/"), "dirname $(find /usr/lib/postgresql -name initdb | sort -V | tail -n 1)");
        let postgres = format!(
            "if [ ! -d /data/cluster ]; then
                 {programs}/initdb -D /data/cluster -U samebits -A trust -E UTF8 --locale C
                 echo 'host all all {}.0/24 trust' >> /data/cluster/pg_hba.conf
             fi
             rm -f /data/cluster/postmaster.pid; exec {programs}/postgres -D /data/cluster -h '*' -k ''",
            self.subnet
        );
        self.run("postgres", &format!("--user 65534 {}", self.mount("postgres", "/data")), &["sh", "-ec", &postgres]);
        let weed = format!("exec /shared/weed {} -dir=/data -ip={}", seaweed::ARGUMENTS, self.address("store"));
        self.run("store", &format!("{} {}", self.mount("store", "/data"), keys()), &["sh", "-c", &weed]);
        self.wait_for_postgres();
        self.wait_for_store();
    }

    fn start_server(&self, server: &str) {
        let settings = [
            format!("DATABASE_URL={}", self.database_url()),
            format!("AWS_ENDPOINT=http://{}:8333", self.address("store")),
            format!("SAMEBITS_WEBHOOK_ALLOW={}", self.address("gateway")),
            format!("SAMEBITS_LEASE_SECONDS={LEASE_SECONDS}"),
            "SAMEBITS_BUCKET=s3://builds".into(),
            "SAMEBITS_DATA=/shared".into(),
        ];
        let options = format!("--restart on-failure {} --env {}", keys(), settings.join(" --env "));
        // Clean-up runs all the time, and would take every blob that it is allowed to.
        let command = "/shared/samebits server --listen 0.0.0.0:7878 --worker-token-file /shared/worker-token \
            --clean-seconds 2 --removal-hours 0 --keep-days 0 --rate-limit 100000";
        self.run(server, &options, &Vec::from_iter(command.split(' ')));
        let http = crate::support::service::http_client();
        eventually(server, || http.get(format!("http://{}:7878/readyz", self.address(server))).send().ok());
    }

    /// One name leads to both servers, as through a load balancer. The workers differ in which they try first.
    fn start_worker(&self, number: usize, worker: &str) {
        let [first, second] = [number % 2, 1 - number % 2].map(|index| self.address(SERVERS[index]));
        let options = format!(
            "--init --add-host server:{first} --add-host server:{second} --tmpfs /data:exec,size=128m {} \
             --cap-add SYS_ADMIN --cap-add NET_ADMIN --cap-add SYS_PTRACE \
             --security-opt seccomp=unconfined --security-opt apparmor=unconfined",
            self.mount("cache", "/root/.cache")
        );
        let command = format!(
            "/shared/samebits worker --server http://server:7878 --token-file /shared/worker-token --data /data --slots 2 --host {worker}"
        );
        self.run(worker, &options, &Vec::from_iter(command.split(' ')));
    }

    fn run(&self, part: &str, options: &str, command: &[&str]) {
        let (name, container, address) = (&self.name, self.container(part), self.address(part));
        let common = format!(
            "run --detach --name {container} --hostname {part} --network {name} --ip {address} --volume /usr:/usr:ro"
        );
        let words = format!("{common} {} {options} {name}", self.mount("shared", "/shared"));
        docker(words.split_whitespace().chain(command.iter().copied()));
    }

    fn mount(&self, folder: &str, at: &str) -> String {
        format!("--volume {}:{at}", self.home.path().join(folder).display())
    }

    fn container(&self, part: &str) -> String {
        format!("{}-{part}", self.name)
    }

    pub fn address(&self, part: &str) -> String {
        format!("{}.{}", self.subnet, PARTS.iter().position(|known| *known == part).unwrap() + 1)
    }

    fn database_url(&self) -> String {
        format!("postgres://samebits@{}/postgres?sslmode=disable", self.address("postgres"))
    }

    pub fn sql(&self, query: &str) -> String {
        self.try_sql(query).unwrap()
    }

    /// The first column, with a line for each row.
    pub fn try_sql(&self, query: &str) -> sqlx::Result<String> {
        let pool = || PgPoolOptions::new().acquire_timeout(Duration::from_secs(10)).connect_lazy(&self.database_url());
        let rows =
            async { sqlx::raw_sql(AssertSqlSafe(query)).fetch_all(self.pool.get_or_init(|| pool().unwrap())).await };
        let lines = self.runtime.block_on(rows)?.into_iter().map(|row| row.try_get_unchecked(0));
        Ok(lines.collect::<Result<Vec<String>, _>>()?.join("\n"))
    }

    pub fn wait_for_postgres(&self) {
        eventually("Postgres answers", || self.try_sql("select 1").ok());
    }

    pub fn wait_for_store(&self) {
        let http = crate::support::service::http_client();
        eventually("SeaweedFS answers", || {
            http.get(format!("http://{}:8333/healthz", self.address("store"))).send().ok()
        });
    }

    /// Such as `kill` or `pause`.
    pub fn order(&self, verb: &str, part: &str) {
        docker([verb, &self.container(part)]);
    }

    pub fn inside(&self, part: &str, script: &str) -> String {
        docker(["exec", &self.container(part), "sh", "-c", script])
    }

    pub fn disconnect(&self, part: &str) {
        docker(["network", "disconnect", &self.name, &self.container(part)]);
    }

    pub fn connect(&self, part: &str) {
        docker(["network", "connect", "--ip", &self.address(part), &self.name, &self.container(part)]);
    }

    pub fn log(&self, part: &str) -> String {
        stderr(&Command::new("docker").args(["logs", &self.container(part)]).output().unwrap())
    }
}

impl Drop for TestCluster {
    fn drop(&mut self) {
        let logs = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join("faults");
        let _ = fs::create_dir_all(&logs);
        for part in &PARTS[1..] {
            let _ = fs::write(logs.join(format!("{part}.log")), self.log(part));
            let _ = Command::new("docker").args(["rm", "--force", &self.container(part)]).output();
        }
        eprintln!("the containers' logs are in {}", logs.display());
        for kind in ["network", "image"] {
            let _ = Command::new("docker").args([kind, "rm", &self.name]).output();
        }
    }
}

fn keys() -> String {
    seaweed::KEYS.map(|(name, value)| format!("--env {name}={value}")).join(" ")
}

fn docker<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let mut command = Command::new("docker");
    let output = command.args(words).output().expect("this test needs Docker");
    assert!(output.status.success(), "{command:?}: {}", stderr(&output));
    String::from_utf8_lossy(&output.stdout).trim().into()
}
