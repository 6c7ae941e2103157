//! Prints bitcode with an installed libLLVM. It crashes or hangs on some input, so each module gets a process.

use std::ffi::{c_char, c_int, c_void};
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::LazyLock;
use std::{env, ptr};

use anyhow::{Context, Result, bail, ensure};
use libloading::Library;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::Signal;
use samebits_analysis::Listing;
use samebits_model::text::escape;

pub(super) const STEP: &str = "print-bitcode";
/// Names the library to use, or none if it is empty.
const SETTING: &str = "SAMEBITS_LIBLLVM";
const SYSTEM_FOLDERS: [&str; 3] = ["/usr/lib", "/usr/lib64", "/usr/local/lib"];
/// libLLVM prints several MB of bitcode a second.
const BASE_SECONDS: usize = 10;
const SLOWEST_BYTES_PER_SECOND: usize = 500_000;
const LONGEST_COMPLAINT: usize = 200;

static LIBRARY: LazyLock<Option<PathBuf>> = LazyLock::new(find);

/// The [`samebits_analysis::Disassembler`] of this machine.
pub fn print_bitcode(bitcode: &[u8]) -> Result<Listing, String> {
    let Some(library) = &*LIBRARY else { return samebits_analysis::no_disassembler(bitcode) };
    let printed_by = major_version(library).map_or_else(|| name_of(library), |major| format!("LLVM {major}"));
    match ask_child(library, bitcode) {
        Ok(text) => Ok(Listing { text, printed_by }),
        Err(error) => Err(format!("{printed_by} {error:#}")),
    }
}

fn ask_child(library: &Path, bitcode: &[u8]) -> Result<Vec<u8>> {
    let run = || {
        let mut input = tempfile::tempfile()?;
        input.write_all(bitcode)?;
        input.rewind()?;
        Command::new(env::current_exe()?).args([super::COMMAND, STEP]).arg(library).stdin(input).output()
    };
    let output = run().context("could not be started")?;
    let complaint = output.stderr.split(|&byte| byte == b'\n').next().unwrap_or_default();
    let complaint = complaint.strip_prefix(b"samebits: ").unwrap_or(complaint);
    match output.status.signal().map(Signal::try_from) {
        None if output.status.success() => Ok(output.stdout),
        None => bail!("could not read it ({})", escape(&complaint[..complaint.len().min(LONGEST_COMPLAINT)])),
        Some(Ok(Signal::SIGALRM)) => bail!("ran out of time on it"),
        Some(_) => bail!("crashed on it ({})", output.status),
    }
}

/// The child: bitcode on standard input, and text on standard output.
#[expect(unsafe_code, reason = "libLLVM is a C library that is found at run time")]
pub(super) fn print_here(library: &str) -> Result<ExitCode> {
    type Handle = *mut c_void;
    let mut bitcode = Vec::new();
    io::stdin().read_to_end(&mut bitcode)?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0)?;
    setrlimit(Resource::RLIMIT_DATA, super::MEMORY_BYTES, super::MEMORY_BYTES)?;
    nix::unistd::alarm::set((BASE_SECONDS + bitcode.len() / SLOWEST_BYTES_PER_SECOND) as u32);

    // SAFETY: these are the signatures of LLVM's stable C API, and every pointer outlives its use. Whatever bad input
    // makes the library do stays in this process, which ends here.
    unsafe {
        let llvm = std::mem::ManuallyDrop::new(Library::new(library)?);
        let new_context = llvm.get::<unsafe extern "C" fn() -> Handle>("LLVMContextCreate")?;
        let new_buffer = llvm.get::<unsafe extern "C" fn(*const u8, usize, *const c_char, c_int) -> Handle>(
            "LLVMCreateMemoryBufferWithMemoryRange",
        )?;
        let parse =
            llvm.get::<unsafe extern "C" fn(Handle, Handle, *mut Handle) -> c_int>("LLVMParseBitcodeInContext2")?;
        let print = llvm
            .get::<unsafe extern "C" fn(Handle, *const c_char, *mut *mut c_char) -> c_int>("LLVMPrintModuleToFile")?;

        let (buffer, mut module) = (new_buffer(bitcode.as_ptr(), bitcode.len(), c"".as_ptr(), 0), ptr::null_mut());
        ensure!(parse(new_context(), buffer, &mut module) == 0, "it is not valid bitcode");
        ensure!(print(module, c"-".as_ptr(), &mut ptr::null_mut()) == 0, "its text could not be written");
    }
    Ok(ExitCode::SUCCESS)
}

/// The newest, since an LLVM reads what older ones wrote. Among equals, rustc's wins.
fn find() -> Option<PathBuf> {
    if let Some(setting) = env::var_os(SETTING) {
        return (!setting.is_empty()).then(|| setting.into());
    }
    let rustup = env::var_os("RUSTUP_HOME").map(PathBuf::from).or_else(|| Some(env::home_dir()?.join(".rustup")));
    let sysroots = rustup.iter().flat_map(|rustup| entries(&rustup.join("toolchains")));
    let system = SYSTEM_FOLDERS.map(PathBuf::from);
    let prefixes = system.iter().flat_map(|folder| entries(folder)).filter(|entry| name_of(entry).starts_with("llvm"));
    let multiarch = PathBuf::from(format!("/usr/lib/{}-linux-gnu", env::consts::ARCH));
    let folders = sysroots.chain(prefixes).map(|prefix| prefix.join("lib")).chain(system.clone()).chain([multiarch]);
    let libraries =
        folders.flat_map(|folder| entries(&folder)).filter(|path| major_version(path).is_some() && is_elf(path));
    libraries.min_by_key(|path| std::cmp::Reverse(major_version(path)))
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

/// From `libLLVM-14.so.1` or `libLLVM.so.22.1`.
fn major_version(library: &Path) -> Option<u32> {
    let name = name_of(library);
    let version = name.strip_prefix("libLLVM-").or(name.strip_prefix("libLLVM.so."))?;
    version.split(|character: char| !character.is_ascii_digit()).next()?.parse().ok()
}

/// rustc ships a linker script under a library's name.
fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok() && magic == *b"\x7fELF"
}

fn name_of(path: &Path) -> String {
    escape(path.file_name().unwrap_or_default().as_encoded_bytes())
}
