//! Tells what a connection means for a check: work that a daemon does for the build, or certificates to check.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::net::{Ipv6Addr, TcpListener};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;
use std::{fs, io};

use procfs::net::TcpState;
use procfs::process::Process;
use samebits_model::text::{escape, escape_path, unescape_path};

use crate::call::Call;
use crate::call::copy_descriptor;
use crate::syscall::Syscall;

/// These answer questions, take logs, sign or draw. They build nothing.
const SYSTEM_SERVICES: [&str; 11] = [
    "/nscd/",
    "/run/systemd/",
    "/dbus/",
    "/dev/log",
    "/run/avahi-daemon/",
    "/sss/pipes/",
    "/winbindd/",
    "/nslcd/",
    "/ssh-",
    "gpg-agent",
    "/.X11-unix/",
];
/// From another machine, most programs only download. These send work.
const DAEMON_CLIENTS: [&str; 10] = [
    "docker",
    "docker-buildx",
    "docker-compose",
    "podman",
    "buildctl",
    "nerdctl",
    "sccache",
    "distcc",
    "icecc",
    "bazel",
];
const GRADLE_CLIENT: &[u8] = b"-Dorg.gradle.appname=";
/// These write what they fetch as it is, so their clock shows in no artifact.
const DOWNLOADERS: [&str; 9] =
    ["curl", "wget", "aria2c", "git-remote-http", "git-remote-https", "git-lfs", "cargo", "rustup", "go"];
const CERTIFICATE_NAMES: [&str; 5] = [".pem", ".crt", "cacerts", "/ssl/certs/", "ca-bundle"];
const MIRROR_VARIABLES: [&str; 5] = ["proxy", "mirror", "index", "registry", "repo"];
const HTTPS_PORT: u16 = 443;
const DNS_PORT: u16 = 53;
const LONGEST_ADDRESS: u64 = 128;

#[derive(PartialEq, Eq, Hash)]
pub enum Address {
    /// An absolute path, or `@` and an abstract name.
    Unix(String),
    Port(u16),
    /// A port of this machine.
    Loopback(u16),
}

/// The addresses at which the build itself listens.
#[derive(Clone)]
pub struct Sockets {
    own: Arc<Mutex<HashSet<Address>>>,
    build_began: SystemTime,
}

impl Sockets {
    pub fn new() -> Self {
        Self { own: Arc::default(), build_began: SystemTime::now() }
    }

    /// At a `bind` or `listen`.
    pub fn note_server(&self, call: &Call) -> io::Result<()> {
        if call.syscall == Syscall::Bind {
            self.own().extend(Address::of(call)?.filter(|address| matches!(address, Address::Unix(_))));
        } else if let Ok(socket) = copy_descriptor(call.thread(), call.arguments[0] as i32) {
            // Only the socket knows which port it was given.
            self.own().extend(
                TcpListener::from(socket)
                    .local_addr()
                    .map(|address| address.port())
                    .into_iter()
                    .flat_map(|port| [Address::Port(port), Address::Loopback(port)]),
            );
        }
        Ok(())
    }

    /// The other end of a `connect`, if it lies outside the build and is no service of the system.
    pub fn outside_peer(&self, call: &Call) -> io::Result<Option<Address>> {
        Ok(Address::of(call)?
            .filter(|address| !self.own().contains(address) && address.may_be_served(self.build_began)))
    }

    fn own(&self) -> MutexGuard<'_, HashSet<Address>> {
        self.own.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Address {
    fn of(call: &Call) -> io::Result<Option<Self>> {
        let bytes = call.memory.read(call.arguments[1], call.arguments[2].min(LONGEST_ADDRESS) as usize)?;
        let Some((family, rest)) = bytes.split_first_chunk() else { return Ok(None) };
        Ok(match (u16::from_le_bytes(*family).into(), rest) {
            (family @ (libc::AF_INET | libc::AF_INET6), [high, low, host @ ..]) => {
                let port = u16::from_be_bytes([*high, *low]);
                Some(if is_loopback(family, host) { Self::Loopback(port) } else { Self::Port(port) })
            }
            (libc::AF_UNIX, [0, name @ ..]) => Some(Self::Unix(format!("@{}", escape(name)))),
            (libc::AF_UNIX, [_, ..]) => {
                let path = OsStr::from_bytes(rest.split(|byte| *byte == 0).next().unwrap_or_default());
                let path = call.path_from(libc::AT_FDCWD, path.as_ref());
                // Before its `bind`, only the socket's folder exists.
                let by_folder = |_| Some(fs::canonicalize(path.parent()?).ok()?.join(path.file_name()?));
                let real = fs::canonicalize(&path).map_or_else(by_folder, Some);
                real.map(|path| Self::Unix(escape_path(&path)))
            }
            _ => None,
        })
    }

    /// Whether something other than a service of the system can be listening there.
    fn may_be_served(&self, build_began: SystemTime) -> bool {
        match self {
            Self::Unix(path) => {
                // A newer socket is the build's own, even if it was bound under another name.
                let made = unescape_path(path).metadata().and_then(|socket| socket.modified());
                (path.starts_with('@') || made.is_ok_and(|made| made < build_began))
                    && !SYSTEM_SERVICES.iter().any(|service| path.contains(service))
            }
            Self::Port(port) => *port != DNS_PORT,
            Self::Loopback(port) => *port != DNS_PORT && is_listened_on(*port),
        }
    }

    /// Some programs carry their certificates inside them, so the port is the only sign.
    pub fn is_https(&self) -> bool {
        matches!(self, Self::Port(HTTPS_PORT) | Self::Loopback(HTTPS_PORT))
    }

    /// The address in words, if what listens there works for this caller.
    pub fn as_daemon(&self, call: &Call, program: &str, has_certificates: bool) -> Option<String> {
        let is_gradle = || {
            let line = fs::read(format!("/proc/{}/cmdline", call.thread())).unwrap_or_default();
            line.split(|byte| *byte == 0).any(|word| word.starts_with(GRADLE_CLIENT))
        };
        match self {
            Self::Unix(path) => Some(path.clone()),
            Self::Port(port) if DAEMON_CLIENTS.contains(&program) || (!self.is_https() && is_gradle()) => {
                Some(format!("port {port}"))
            }
            Self::Loopback(port) if !has_certificates && !is_downloader(program) && !is_mirror(call, *port) => {
                Some(format!("port {port}"))
            }
            Self::Port(_) | Self::Loopback(_) => None,
        }
    }
}

/// `host` is what follows the port in a `sockaddr_in` or `sockaddr_in6`.
fn is_loopback(family: i32, host: &[u8]) -> bool {
    if family == libc::AF_INET {
        return host.first() == Some(&127);
    }
    let address = host.get(4..).and_then(<[u8]>::first_chunk::<16>);
    address.is_some_and(|address| Ipv6Addr::from(*address).to_canonical().is_loopback())
}

fn is_listened_on(port: u16) -> bool {
    let mut sockets = [procfs::net::tcp(), procfs::net::tcp6()].into_iter().flatten().flatten();
    sockets.any(|socket| socket.state == TcpState::Listen && socket.local_address.port() == port)
}

/// Whether a variable such as `https_proxy` or `PIP_INDEX_URL` names this port.
fn is_mirror(call: &Call, port: u16) -> bool {
    let variables = Process::new(call.thread()).and_then(|process| process.environ()).unwrap_or_default();
    variables.iter().any(|(name, value)| {
        let name = name.to_string_lossy().to_lowercase();
        MIRROR_VARIABLES.iter().any(|word| name.contains(word))
            && value.to_string_lossy().split(['/', ',']).any(|part| part.ends_with(&format!(":{port}")))
    })
}

pub fn is_downloader(program: &str) -> bool {
    DOWNLOADERS.contains(&program)
}

pub fn holds_certificates(path: &Path) -> bool {
    let path = path.to_string_lossy();
    CERTIFICATE_NAMES.iter().any(|name| path.contains(name))
}
