//! Stands in for `/dev/urandom`, `/dev/random` and the ids in `/proc/sys/kernel/random`.
//!
//! The device is endless, and a read from it is never short. A file would end, and a pipe gives only what it holds. But
//! a socket with the highest low-water mark blocks until the whole read can be met. A socket cannot be opened by
//! name, so the program opens the real device, and we have it put a socket in that descriptor's place.

use std::collections::HashSet;
use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{FileTypeExt, MetadataExt};
use std::os::unix::net::UnixListener;
use std::path::Path;
use std::thread;

use libc::pid_t;

use super::events::Events;
use super::inject::inject;
use super::stop::Stop;
use crate::call::descriptor;
use crate::open::Open;
use crate::random::Stream;
use crate::syscall::Syscall;

const DEVICES: [u64; 2] = [libc::makedev(1, 8), libc::makedev(1, 9)];
const CHUNK_BYTES: usize = 1 << 15;

/// The inodes of the sockets that stand in.
#[derive(Default)]
pub struct RandomDevices(HashSet<u64>);

impl RandomDevices {
    /// At the start of an open. Returns whether [`Self::replace`] must follow. `seed` is the plan's.
    pub fn begin_open(&self, stop: &Stop, open: &Open, random: &mut Stream, seed: u64) -> io::Result<bool> {
        let id = match open.path.to_str() {
            Some("/proc/sys/kernel/random/uuid") => Some(random.bytes(16)),
            Some("/proc/sys/kernel/random/boot_id") => Some(Stream::root(0, seed).bytes(16)),
            _ => None,
        };
        if let Some(bytes) = id {
            let (name, id) = (own_file(stop.call.thread()), uuid::Builder::from_random_bytes(bytes.as_chunks().0[0]));
            fs::write(&name, format!("{}\n", id.into_uuid())).map_err(io::Error::other)?;
            return stop.change(open.path_index, stop.lend(format!("{name}\0").as_bytes())?).map(|()| true);
        }
        if !self.is_stand_in(stop.call.thread(), &open.path) {
            return Ok(open.path.ends_with("urandom") || open.path.ends_with("random"));
        }
        stop.change(open.path_index, stop.lend(b"/dev/urandom\0")?).map(|()| true)
    }

    /// At the end of an open with these flags, which gave the descriptor `opened`.
    pub fn replace(
        &mut self,
        events: &mut Events,
        stop: &Stop,
        flags: i32,
        opened: u64,
        random: &mut Stream,
    ) -> io::Result<()> {
        let (thread, name) = (stop.call.thread(), own_file(stop.call.thread()));
        // It is there if the open was for an id.
        let _ = fs::remove_file(&name);
        let is_read = flags & (libc::O_WRONLY | libc::O_PATH) == 0;
        if !is_read || !is_at(descriptor(thread, opened).as_ref()) {
            return Ok(());
        }
        let listener = UnixListener::bind(&name).map_err(io::Error::other)?;
        let connected = connect(events, stop, &name, opened, flags & libc::O_CLOEXEC);
        fs::remove_file(&name)?;
        connected?;
        let ((mut socket, _), mut random) = (listener.accept()?, random.child());
        thread::Builder::new().spawn(move || while socket.write_all(&random.bytes(CHUNK_BYTES)).is_ok() {})?;
        self.0.insert(fs::metadata(descriptor(thread, opened))?.ino());
        Ok(())
    }

    /// As in `tool /dev/stdin </dev/urandom`.
    fn is_stand_in(&self, thread: pid_t, path: &Path) -> bool {
        let number = match path.to_str().unwrap_or_default() {
            "/dev/stdin" => Some(0),
            path => path
                .strip_prefix("/dev/fd/")
                .or(path.strip_prefix("/proc/self/fd/"))
                .and_then(|number| number.parse().ok()),
        };
        let file = number.and_then(|number| fs::metadata(descriptor(thread, number)).ok());
        file.is_some_and(|file| file.file_type().is_socket() && self.0.contains(&file.ino()))
    }
}

fn own_file(thread: pid_t) -> String {
    format!("/dev/shm/.samebits-random-{thread}")
}

pub fn is_at(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.file_type().is_char_device() && DEVICES.contains(&file.rdev()))
}

fn connect(events: &mut Events, stop: &Stop, name: &str, opened: u64, flags: i32) -> io::Result<()> {
    let low_water_mark = i32::MAX.to_le_bytes();
    let address = [&(libc::AF_UNIX as u16).to_le_bytes(), name.as_bytes(), &[0]].concat();
    let mark_at = stop.lend(&[&low_water_mark[..], &address].concat())?;
    let address_at = mark_at + low_water_mark.len() as u64;
    inject(events, stop.call.thread(), stop.abi, stop.registers.rip - 2, |injector| {
        let kind = libc::SOCK_STREAM | libc::SOCK_CLOEXEC;
        let socket = injector.call(Syscall::Socket, &[libc::AF_UNIX as u64, kind as u64, 0])?;
        let option = [socket, libc::SOL_SOCKET as u64, libc::SO_RCVLOWAT as u64, mark_at, low_water_mark.len() as u64];
        let replaced = injector
            .call(Syscall::Connect, &[socket, address_at, address.len() as u64])
            .and_then(|_| injector.call(Syscall::Setsockopt, &option))
            .and_then(|_| injector.call(Syscall::Dup3, &[socket, opened, flags as u64]));
        injector.call(Syscall::Close, &[socket])?;
        replaced.map(drop)
    })
}
