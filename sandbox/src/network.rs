//! A network that reaches the internet, but neither this machine nor the private ranges around it.
//!
//! slirp4netns carries the traffic, and routes inside the namespace refuse what is forbidden. The job lives in a
//! user namespace below the one that owns those routes, so it cannot change them.

use std::io::{Read, Write};
use std::net::Ipv4Addr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use ipnet::Ipv4Net;
use nix::unistd::Uid;
use samebits_model::address::PRIVATE_V4;

/// slirp4netns' own addresses, moved to a range that is reserved for documentation and so hides no real host.
const SUBNET: &str = "192.0.2.0/24";
const GATEWAY: &str = "192.0.2.2";
pub const RESOLVER: &str = "192.0.2.3";

/// What a job that asks for the network gets.
#[derive(Clone, Debug)]
pub enum NetworkPolicy {
    /// The machine's own, for recipes that are trusted.
    Host,
    /// Public IPv4 addresses, and these ranges.
    Public { allowed: Vec<Ipv4Net> },
}

pub struct Network {
    /// Keeps the namespace alive. Like the carrier, it ends when its input closes, even if we are killed.
    client: Ended,
    carrier: Option<Ended>,
}

struct Ended(Child);

impl Network {
    pub fn open(allowed: &[Ipv4Net], has_subordinate_ids: bool) -> Result<Self> {
        let mut unshare = Command::new("unshare");
        unshare.args(has_subordinate_ids.then_some("--map-auto"));
        unshare.args((!Uid::effective().is_root()).then_some("--map-root-user")).args([
            "--net",
            "sh",
            "-c",
            "echo; exec cat",
        ]);
        let mut network = Self { client: start(&mut unshare)?, carrier: None };

        let mut slirp = Command::new("slirp4netns");
        slirp.args([
            "--configure",
            "--disable-host-loopback",
            "--mtu=65520",
            "--cidr",
            SUBNET,
            "--exit-fd=0",
            "--ready-fd=1",
        ]);
        network.carrier = Some(start(slirp.arg(network.client.0.id().to_string()).arg("tap0"))?);

        let mut ip = network
            .command("ip")
            .args(["-batch", "-"])
            .stdin(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .context("cannot start nsenter")?;
        ip.stdin.take().context("ip has no input")?.write_all(routes(allowed, &own_addresses()?).as_bytes())?;
        let output = ip.wait_with_output()?;
        ensure!(output.status.success(), "cannot set routes: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(network)
    }

    /// Runs a program in this network.
    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args(["--target", &self.client.0.id().to_string(), "--net"]);
        if !Uid::effective().is_root() {
            command.args(["--user", "--preserve-credentials"]);
        }
        command.args(["--", program]);
        command
    }
}

/// Starts a program and waits for the first byte that it prints, which says that it is ready.
fn start(command: &mut Command) -> Result<Ended> {
    let program = command.get_program().display().to_string();
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0).spawn();
    let mut child = Ended(child.with_context(|| format!("cannot start {program}"))?);
    if child.0.stdout.as_mut().is_some_and(|output| output.read_exact(&mut [0]).is_ok()) {
        return Ok(child);
    }
    let complaint = child.0.stderr.take().map(std::io::read_to_string).transpose()?.unwrap_or_default();
    bail!("{program} failed: {}", complaint.trim().replace('\n', "; "))
}

fn own_addresses() -> Result<Vec<Ipv4Addr>> {
    Ok(nix::ifaddrs::getifaddrs()?.filter_map(|interface| Some(interface.address?.as_sockaddr_in()?.ip())).collect())
}

/// The most specific route wins, so an allowed range opens a hole in a refused one.
fn routes(allowed: &[Ipv4Net], own: &[Ipv4Addr]) -> String {
    let forbidden = PRIVATE_V4.into_iter().chain(own.iter().copied().map(Ipv4Net::from));
    let is_refused = |range: &Ipv4Net| !range.addr().is_loopback() && !allowed.iter().any(|open| open.contains(range));
    let refusals = forbidden.filter(is_refused).map(|range| format!("route replace prohibit {range}\n"));
    refusals.chain(allowed.iter().map(|range| format!("route replace {} via {GATEWAY}\n", range.trunc()))).collect()
}

impl Drop for Ended {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn private_ranges_and_our_own_addresses_are_refused_unless_allowed() {
        let routes = routes(
            &["10.1.0.0/16".parse().unwrap(), "192.168.0.0/16".parse().unwrap()],
            &["203.0.113.9".parse().unwrap()],
        );
        for refused in ["10.0.0.0/8", "172.16.0.0/12", "169.254.0.0/16", "203.0.113.9/32"] {
            assert!(routes.contains(&format!("prohibit {refused}\n")), "{routes}");
        }
        assert!(routes.contains("10.1.0.0/16 via") && !routes.contains("prohibit 192.168."), "{routes}");
    }
}
