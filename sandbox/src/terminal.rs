//! A terminal for a shell in the sandbox. It is a new one, so the job cannot type into the user's own.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::thread;

use nix::sys::signal::{SigSet, Signal};
use rustix::process::{getpgrp, ioctl_tiocsctty, setsid};
use rustix::pty::{OpenptFlags, ioctl_tiocgptpeer, openpt, unlockpt};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetpgrp, tcsetwinsize};

/// While it lives, the user's terminal passes every key on, Ctrl-C too.
pub struct Terminal {
    our_end: File,
    users_modes: Termios,
}

impl Terminal {
    /// Also gives the job's end.
    pub fn open() -> io::Result<(Self, OwnedFd)> {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let terminal = Self { our_end: openpt(flags)?.into(), users_modes: tcgetattr(io::stdin())? };
        unlockpt(&terminal.our_end)?;
        let jobs_end = ioctl_tiocgptpeer(&terminal.our_end, flags)?;
        tcsetattr(&jobs_end, OptionalActions::Now, &terminal.users_modes)?;
        terminal.follow_size();

        let mut raw = terminal.users_modes.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        let keys = terminal.our_end.try_clone()?;
        // Nobody waits for this thread, because it may be waiting for a key.
        thread::spawn(move || relay(io::stdin(), keys));
        Ok((terminal, jobs_end))
    }

    /// Returns once nothing holds the job's end.
    pub fn show(&self) {
        let _ = relay(&self.our_end, io::stderr());
    }

    pub fn follow_size(&self) {
        let _ = tcgetwinsize(io::stdin()).and_then(|size| tcsetwinsize(&self.our_end, size));
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = tcsetattr(io::stdin(), OptionalActions::Drain, &self.users_modes);
    }
}

/// Inside the sandbox: makes standard error the terminal of a new session, with the command in its foreground.
#[expect(unsafe_code, reason = "the supervisor gives the command a process group of its own, which only it can know")]
pub fn give_to(command: &mut Command) -> io::Result<()> {
    setsid()?;
    ioctl_tiocsctty(io::stderr())?;
    let come_forward = || {
        let stop_signal = SigSet::from(Signal::SIGTTOU);
        stop_signal.thread_block()?;
        tcsetpgrp(io::stderr(), getpgrp())?;
        Ok(stop_signal.thread_unblock()?)
    };
    // SAFETY: the closure only makes system calls, and this process has one thread.
    unsafe { command.stdin(io::stderr().as_fd().try_clone_to_owned()?).pre_exec(come_forward) };
    Ok(())
}

/// Not `io::copy`, which leaves it to the kernel, and that passes nothing on until it has a full buffer.
fn relay(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = [0; 4096];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count])?,
        }
    }
}
