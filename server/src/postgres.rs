//! A private Postgres cluster for `samebits up`, made from the installed programs. It has a Unix socket and no port.

use std::fs::{self, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use anyhow::{Context, Result, bail, ensure};
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, Uid, User};
use tempfile::TempDir;

const USER: &str = "samebits";
const NOBODY: u32 = 65_534;
const FAST_SHUTDOWN: Signal = Signal::SIGINT;
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Cluster {
    postgres: Child,
    socket_folder: TempDir,
}

/// The folder that holds the data, and how Postgres' programs get at it.
struct Home {
    path: PathBuf,
    /// Locked. Every process of the cluster inherits it, so the lock lasts until the last of them is gone.
    handle: File,
    programs: PathBuf,
    /// Postgres refuses to run as root.
    run_as: Option<(u32, u32)>,
}

impl Cluster {
    /// The cluster stops when the calling thread does, even if that is killed.
    pub fn start(folder: &Path) -> Result<Self> {
        let home = Home::open(folder)?;
        if !folder.join("data").exists() {
            home.initialise()?;
        }
        // We hold the lock, so this is stale, whichever process has since been given the id in it.
        let _ = fs::remove_file(folder.join("data/postmaster.pid"));

        // A socket's path may be only 107 bytes long, which rules out the data folder and TMPDIR.
        let socket_folder = tempfile::Builder::new()
            .prefix("samebits-pg-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in("/tmp")?;
        home.hand_over(socket_folder.path())?;
        let log = folder.join("postgres.log");
        let mut command = home.command("postgres", "data");
        command.args(["-h", "", "-p", "5432", "-k"]).arg(socket_folder.path()).stderr(File::create(&log)?);
        let mut cluster = Self { postgres: command.spawn().context("cannot start postgres")?, socket_folder };

        let deadline = Instant::now() + PATIENCE;
        let is_ready =
            || fs::read_to_string(folder.join("data/postmaster.pid")).is_ok_and(|state| state.contains("\nready"));
        while !is_ready() {
            if cluster.postgres.try_wait()?.is_some() || Instant::now() > deadline {
                bail!("Postgres did not start:\n{}", fs::read_to_string(&log)?.trim());
            }
            thread::sleep(Duration::from_millis(20));
        }
        Ok(cluster)
    }

    pub fn url(&self) -> String {
        format!(
            "postgres:///postgres?host={}&port=5432&user={USER}&sslmode=disable",
            self.socket_folder.path().display()
        )
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Ok(None) = self.postgres.try_wait() {
            let _ = kill(Pid::from_raw(self.postgres.id() as i32), FAST_SHUTDOWN);
            let _ = self.postgres.wait();
        }
    }
}

impl Home {
    fn open(folder: &Path) -> Result<Self> {
        fs::create_dir_all(folder).with_context(|| format!("cannot make {}", folder.display()))?;
        let handle = File::open(folder)?;
        let deadline = Instant::now() + PATIENCE;
        while handle.try_lock().is_err() {
            ensure!(Instant::now() < deadline, "another Postgres is still using {}", folder.display());
            thread::sleep(Duration::from_millis(50));
        }
        let owner = handle.metadata()?;
        let run_as = Uid::effective().is_root().then(|| match User::from_name("postgres") {
            _ if owner.uid() != 0 => (owner.uid(), owner.gid()),
            Ok(Some(user)) => (user.uid.as_raw(), user.gid.as_raw()),
            _ => (NOBODY, NOBODY),
        });
        let version = fs::read_to_string(folder.join("data/PG_VERSION")).ok();
        let home =
            Self { path: folder.into(), handle, programs: find_programs(version.as_deref().map(str::trim))?, run_as };
        home.hand_over(folder)?;
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
        Ok(home)
    }

    /// Works in a draft folder, so that being killed midway leaves no half-made cluster.
    fn initialise(&self) -> Result<()> {
        let draft = self.path.join("draft");
        if draft.exists() {
            fs::remove_dir_all(&draft)?;
        }
        let mut command = self.command("initdb", "draft");
        let output = command
            .args(["--auth=trust", "--encoding=UTF8", "--locale=C", "--username", USER])
            .output()
            .context("cannot start initdb")?;
        ensure!(output.status.success(), "initdb failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(fs::rename(draft, self.path.join("data"))?)
    }

    #[expect(
        unsafe_code,
        reason = "`Command` has no other way to pass on a descriptor or to tie a child to its parent"
    )]
    fn command(&self, program: &str, data: &str) -> Command {
        // Through the descriptor, Postgres' user reaches its data even below a closed folder such as root's home.
        let descriptor = self.handle.as_raw_fd();
        let mut command = Command::new(self.programs.join(program));
        command.arg("-D").arg(format!("/proc/self/fd/{descriptor}/{data}"));
        command.env_clear().current_dir("/").stdin(Stdio::null()).stdout(Stdio::null()).process_group(0);
        if let Some((user, group)) = self.run_as {
            command.uid(user).gid(group);
        }
        // SAFETY: both calls are plain system calls, which may be made between fork and exec. The descriptor is
        // open, because each command is started while `self` lives.
        unsafe {
            command.pre_exec(move || {
                fcntl(std::os::fd::BorrowedFd::borrow_raw(descriptor), FcntlArg::F_SETFD(FdFlag::empty()))?;
                Ok(set_pdeathsig(FAST_SHUTDOWN)?)
            });
        }
        command
    }

    fn hand_over(&self, path: &Path) -> std::io::Result<()> {
        self.run_as.map_or(Ok(()), |(user, group)| lchown(path, Some(user), Some(group)))
    }
}

/// The version that made the data if there is any, and otherwise the newest. Debian keeps them all off PATH.
fn find_programs(version: Option<&str>) -> Result<PathBuf> {
    let debian = Path::new("/usr/lib/postgresql");
    let installed = debian
        .read_dir()
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse::<u32>().ok());
    let mut versions: Vec<_> = installed.collect();
    versions.sort_by_key(|installed| (Some(installed.to_string().as_str()) != version, std::cmp::Reverse(*installed)));
    let path = env::var_os("PATH").unwrap_or_default();
    let mut folders =
        versions.iter().map(|version| debian.join(version.to_string()).join("bin")).chain(env::split_paths(&path));
    folders.find(|folder| ["initdb", "postgres"].iter().all(|program| folder.join(program).is_file())).context(
        "Postgres is not installed. Install it (Debian: `sudo apt install postgresql`; Fedora: `sudo dnf install postgresql-server`), \
         or set DATABASE_URL",
    )
}
