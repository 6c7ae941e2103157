//! bubblewrap's arguments: the namespaces, and the file system that a plan describes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Result;
use samebits_model::factor::Factor;
use samebits_model::image_build::BASE_FOLDER;
use samebits_model::plan::{LOCALES, Plan, SOURCE_IN_HOME, Supervision, User};
use samebits_supervisor::heap;

use super::image::rootfs_mounts::{self, RootfsMounts};
use super::locales::Locales;
use super::{ImageJob, Job, JobDirs, NetworkPolicy, PROGRAM_INSIDE, Root, Sandbox, locales, network, processors};

const HEAP_LIBRARY: &str = "/.samebits/libshuffle_malloc.so";
pub const GIT_SETTINGS: &str = "/.samebits/gitconfig";
const ZONES: &str = "/usr/share/zoneinfo";
/// Never taken from an image. Our own loader would obey `ld.so.preload`, and so run the image's code before the
/// sandbox is closed.
const NOT_FROM_IMAGES: [&str; 7] =
    ["/proc", "/dev", "/sys", "/.samebits", "/.dockerenv", "/etc/ld.so.preload", "/etc/resolv.conf"];

struct Arguments<'a> {
    dirs: &'a JobDirs,
    words: Vec<OsString>,
    mount_points: BTreeSet<PathBuf>,
}

pub fn arguments(sandbox: &Sandbox, dirs: &JobDirs, job: &Job, cpus: &[usize]) -> Result<Vec<OsString>> {
    let mut arguments = Arguments { dirs, words: Vec::new(), mount_points: BTreeSet::new() };
    arguments.namespaces(sandbox, job);
    arguments.own_folders(sandbox, job)?;
    match &job.image {
        Some(image) => arguments.additions_to_image(sandbox, image)?,
        None => arguments.shown_folders(sandbox),
    }
    arguments.mount("--ro-bind", &sandbox.program, PROGRAM_INSIDE);
    arguments.identity(job)?;
    arguments.name_service(sandbox, job)?;
    for (outside, inside) in sandbox.registries.mounts.iter().filter(|_| job.downloads) {
        arguments.mount("--ro-bind-try", outside, inside);
    }
    for (path, text) in processors::files(cpus, job.plan.cpu_model())? {
        arguments.file(&path, text)?;
    }
    arguments.file(GIT_SETTINGS, format!("[core]\n\tabbrev = {}\n", job.plan.short_hash_digits()))?;
    if let Some(ImageJob { bases, .. }) = &job.image_build {
        arguments.file(heap::LIBRARY_IN_IMAGE, heap::LIBRARY)?;
        for (index, base) in bases.iter().enumerate() {
            arguments.mount("--ro-bind", base.file(), format!("{BASE_FOLDER}/{index}.tar"));
        }
        // buildah mounts the first into every step, and needs a lock in the second to look up a short name.
        arguments.push(["--dir", "/sys", "--dir", "/var/cache", "--perms", "1777", "--tmpfs", "/var/cache/containers"]);
    } else if job.plan.varies(Factor::Heap) && job.plan.supervision != Supervision::Off {
        arguments.file(HEAP_LIBRARY, heap::LIBRARY)?;
        arguments.file(heap::PRELOAD_FILE, HEAP_LIBRARY)?;
    }
    if let Some(image) = &job.image {
        arguments.mount_points.extend(NOT_FROM_IMAGES.map(PathBuf::from));
        let RootfsMounts { before, after } = rootfs_mounts::around(&image.folder, &arguments.mount_points)?;
        arguments.words = [before, arguments.words, after].concat();
    }
    arguments.push(["--remount-ro", "/", "--chdir", "/", "--clearenv"]);
    Ok(arguments.words)
}

impl Arguments<'_> {
    fn namespaces(&mut self, sandbox: &Sandbox, job: &Job) {
        // As process 1, our init takes every other process with it, and bubblewrap ends only after that.
        self.push([
            "--unshare-pid",
            "--as-pid-1",
            "--die-with-parent",
            "--new-session",
            "--unshare-ipc",
            "--unshare-cgroup-try",
        ]);
        self.push(["--unshare-uts", "--hostname", job.plan.hostname(), "--cap-drop", "ALL"]);
        if !job.network {
            self.push(["--unshare-net"]);
        }
        let id = job.plan.user().id.to_string();
        match sandbox.run_as {
            // The kernel asks for the last of these before it maps an outer namespace's root.
            None if job.image_build.is_some() => {
                self.push(["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID", "--cap-add", "CAP_SETFCAP"])
            }
            Some(_) => self.push(["--cap-add", "CAP_SETUID", "--cap-add", "CAP_SETGID"]),
            None => self.push(["--unshare-user", "--uid", &id, "--gid", &id]),
        }
        self.push(["--proc", "/proc", "--dev", "/dev", "--perms", "1777", "--tmpfs", "/dev/shm"]);
    }

    fn own_folders(&mut self, sandbox: &Sandbox, job: &Job) -> Result<()> {
        let (dirs, plan) = (self.dirs, &job.plan);
        self.mount("--bind", dirs.tmp(), "/tmp");
        self.mount("--bind", dirs.var_tmp(), "/var/tmp");
        // bubblewrap would follow a link that the snapshot brought, while it can still see the worker's own files.
        let home = job.env.get("HOME").map_or(plan.home(), String::as_str);
        let (build_path, mount_point) = (plan.build_path(), dirs.home().join(SOURCE_IN_HOME));
        if build_path.ends_with(SOURCE_IN_HOME) && mount_point.is_symlink() {
            fs::remove_file(mount_point)?;
        }
        let snapshots = [(&*build_path, dirs.source()), (plan.home(), dirs.home()), (home, dirs.home())];
        let passes_a_link = |folder: &Path| {
            let mut below =
                snapshots.iter().filter_map(|(inside, outside)| Some((folder.strip_prefix(inside).ok()?, outside)));
            below.any(|(below, outside)| below.ancestors().any(|part| outside.join(part).is_symlink()))
        };
        let has_room = |folder: &&Path| sandbox.allowlist.has_room_for(folder) && !passes_a_link(folder);
        let pinned = |variable| job.env.get(variable).map(Path::new).filter(has_room);
        // The recorded inputs of a step may hold the held run's paths, so those must work too.
        let held = Plan { varied: BTreeSet::new(), ..plan.clone() };
        let mut folders = BTreeMap::<PathBuf, _>::new();
        for plan in [plan].into_iter().chain(job.rerun.as_ref().map(|_| &held)) {
            folders.insert(pinned("TMPDIR").unwrap_or(plan.tmpdir().as_ref()).into(), dirs.tmpdir());
            folders.insert(pinned("HOME").unwrap_or(plan.home().as_ref()).into(), dirs.home());
            folders.insert(plan.build_path().into(), dirs.source());
        }
        for (inside, outside) in folders {
            self.mount("--bind", outside, inside);
        }
        Ok(())
    }

    fn shown_folders(&mut self, sandbox: &Sandbox) {
        let allowlist = &sandbox.allowlist;
        for folder in allowlist.system.iter().chain(&allowlist.toolchains) {
            match folder.read_link() {
                Ok(target) if folder.parent() == Some(Path::new("/")) && target.starts_with("usr") => {
                    self.mount("--symlink", target, folder)
                }
                _ => self.mount("--ro-bind", folder, folder),
            }
        }
        for secret in &allowlist.hidden {
            if secret.is_dir() {
                self.push([OsStr::new("--tmpfs"), secret.as_ref()])
            } else {
                self.mount("--ro-bind", "/dev/null", secret)
            }
        }
        if let Ok(Locales { merged, .. }) = &sandbox.locales {
            self.mount("--ro-bind", locales::SYSTEM_FOLDER, locales::SYSTEM_FOLDER_INSIDE);
            self.mount("--ro-bind", merged, locales::SYSTEM_FOLDER);
        }
    }

    /// Few images have time zones or locales, and a missing one silently acts as UTC or C.
    fn additions_to_image(&mut self, sandbox: &Sandbox, image: &Root) -> Result<()> {
        if image.has_room_for(ZONES) {
            self.mount("--ro-bind-try", ZONES, ZONES);
        }
        // Each neighbour of a new entry takes a mount, and an image with these locales has hundreds of others.
        let has_locale =
            |name: &str| image.has_folder(&format!("{}/{}", locales::SYSTEM_FOLDER, name.replace("UTF-8", "utf8")));
        let lacks_locales =
            image.has_folder(locales::SYSTEM_FOLDER) && !LOCALES.iter().all(|locale| has_locale(locale.language));
        if let Some(ours) = sandbox.locales.as_ref().ok().filter(|_| lacks_locales) {
            for entry in fs::read_dir(&ours.compiled)? {
                let entry = entry?;
                self.mount("--ro-bind", entry.path(), Path::new(locales::SYSTEM_FOLDER).join(entry.file_name()));
            }
        }
        image.runtime.files.iter().for_each(|(outside, inside)| self.mount("--ro-bind", outside, inside));
        Ok(())
    }

    fn identity(&mut self, job: &Job) -> Result<()> {
        let plan = &job.plan;
        let User { name, id, full_name } = plan.user();
        let home = job.env.get("HOME").map_or(plan.home(), String::as_str);
        let others = "root:x:0:0:root:/root:/bin/sh\nnobody:x:65534:65534:nobody:/nonexistent:/bin/false";
        self.file("/etc/passwd", format!("{others}\n{name}:x:{id}:{id}:{full_name}:{home}:/bin/sh\n"))?;
        self.file("/etc/group", format!("root:x:0:\nnogroup:x:65534:\n{name}:x:{id}:\n"))?;
        self.file("/etc/hostname", format!("{}\n", plan.hostname()))?;
        if plan.supervision != Supervision::Off {
            let (release, version) = plan.kernel();
            self.file("/proc/sys/kernel/osrelease", format!("{release}\n"))?;
            self.file("/proc/sys/kernel/version", format!("{version}\n"))?;
            self.file("/proc/version", format!("Linux version {release} {version}\n"))?;
        }
        self.file("/etc/timezone", format!("{}\n", plan.timezone()))?;
        self.mount("--symlink", Path::new(ZONES).join(plan.timezone()), "/etc/localtime");
        Ok(())
    }

    fn name_service(&mut self, sandbox: &Sandbox, job: &Job) -> Result<()> {
        let mut hosts = format!("127.0.0.1 localhost\n::1 localhost\n127.0.1.1 {}\n", job.plan.hostname());
        if job.network {
            hosts += &fs::read_to_string("/etc/hosts").unwrap_or_default();
            match sandbox.network {
                NetworkPolicy::Host => self.mount("--ro-bind-try", "/etc/resolv.conf", "/etc/resolv.conf"),
                NetworkPolicy::Public { .. } => {
                    self.file("/etc/resolv.conf", format!("nameserver {}\n", network::RESOLVER))?
                }
            }
        }
        self.file("/etc/hosts", hosts)?;
        self.file("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
    }

    fn file(&mut self, inside: &str, contents: impl AsRef<[u8]>) -> Result<()> {
        let outside = self.dirs.private(&inside.replace('/', "-"));
        fs::write(&outside, contents)?;
        fs::set_permissions(&outside, Permissions::from_mode(0o644))?;
        self.mount("--ro-bind", outside, inside);
        Ok(())
    }

    fn mount(&mut self, option: &str, outside: impl AsRef<Path>, inside: impl AsRef<Path>) {
        // Left to itself, bubblewrap closes the folders above a mount to all but its own user.
        if let Some(parent) = inside.as_ref().parent() {
            self.push([OsStr::new("--dir"), parent.as_ref()]);
        }
        self.push([OsStr::new(option), outside.as_ref().as_ref(), inside.as_ref().as_ref()]);
        self.mount_points.insert(inside.as_ref().into());
    }

    fn push<const N: usize>(&mut self, words: [impl AsRef<OsStr>; N]) {
        self.words.extend(words.iter().map(|word| word.as_ref().to_owned()));
    }
}
