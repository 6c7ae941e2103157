//! An OCI image as the system of a sandbox.
//!
//! The engine only delivers its files. The build runs in the same sandbox as any other, so it has the same factors and
//! supervisor, needs no privileged container, and has no way to the engine.

mod cache;
mod engine;
pub(super) mod rootfs_mounts;
mod runtime;

use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use samebits_model::image::{self, Image};
use samebits_model::limits;
use samebits_model::recipe::Variables;
use samebits_model::task::Failure;
use samebits_model::task_error::TaskError;

use self::cache::{ImageCache, ImageGuard};
use self::engine::{Engine, LocalImage};
use self::runtime::Runtime;
use super::allowlist::SYSTEM_PATH;
use super::{Job, Sandbox};
use crate::task_io::TaskIo;
use crate::tree::Scratch;

/// Those that would overrule a factor, or send a tool's cache into the read-only image.
const IGNORED_VARIABLES: [&str; 4] = ["LANGUAGE", "GLIBC_TUNABLES", "CARGO_HOME", "GOPATH"];
const ARCHIVE: &str = "image.tar";
const UNPACK: &str = r#"tar --extract --file "$HOME/image.tar" --preserve-permissions --anchored --exclude 'dev/*'"#;
const UNPACK_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug)]
pub struct ImagePolicy {
    /// `docker`, `podman` or the path of one. Left out, whichever is installed.
    pub engine: Option<PathBuf>,
    /// Patterns in their full form. `None` is for a user's own recipes, which may name any image.
    pub allowed: Option<Vec<String>>,
    pub cache_bytes: u64,
}

pub struct Images {
    engine: PathBuf,
    pub allowed: Vec<String>,
    cache: ImageCache,
}

/// An image that is ready to be built in.
pub struct Root {
    pub(super) folder: PathBuf,
    pub(super) variables: Variables,
    pub(super) runtime: Runtime,
    _guard: ImageGuard,
}

/// An image as one archive, for a Dockerfile to start from.
pub struct SavedImage(ImageGuard);

impl SavedImage {
    pub(super) fn file(&self) -> PathBuf {
        self.0.folder.join(ARCHIVE)
    }
}

impl Images {
    pub fn new(policy: &ImagePolicy, cache: &Path, is_isolated: bool) -> Result<Self> {
        let images = Self {
            engine: policy.engine.clone().unwrap_or_else(Engine::default_program),
            allowed: policy.allowed.clone().unwrap_or_else(|| vec!["*".into()]),
            cache: ImageCache { folder: cache.join("images"), most_bytes: policy.cache_bytes },
        };
        if policy.allowed.as_ref().is_some_and(|allowed| !allowed.is_empty()) {
            ensure!(is_isolated, "--allow-image needs the sandbox that --no-isolation turns off");
            images.engine(&TaskIo::default()).ensure_answers().context("--allow-image needs an engine that answers")?;
        }
        Ok(images)
    }

    pub fn resolve(&self, name: &str, task_io: &TaskIo) -> Result<Image, TaskError> {
        let name = image::full_name(name).map_err(Failure::new)?;
        self.ensure_allowed(&name)?;
        self.engine(task_io).resolve(&name)
    }

    pub fn open(&self, image: &Image, sandbox: &Sandbox, task_io: &TaskIo) -> Result<Root, TaskError> {
        self.ensure_usable(image, sandbox)?;
        let guard = self.cache.lend(&image.reference(), |draft| self.unpack(image, draft, sandbox, task_io))?;
        let declared: Vec<String> = serde_json::from_slice(&fs::read(guard.folder.join("variables"))?)?;
        let pairs = declared.iter().filter_map(|variable| variable.split_once('='));
        let kept = pairs.filter(|(name, _)| !IGNORED_VARIABLES.contains(name) && !name.starts_with("LC_"));
        Ok(Root {
            folder: guard.folder.join("root"),
            variables: kept.map(|(name, value)| (name.into(), value.into())).collect(),
            runtime: Runtime::of(&sandbox.program)?,
            _guard: guard,
        })
    }

    pub fn save(&self, image: &Image, sandbox: &Sandbox, task_io: &TaskIo) -> Result<SavedImage, TaskError> {
        self.ensure_usable(image, sandbox)?;
        let fill = |draft: &Path| {
            let (engine, file) = (self.engine(task_io), draft.join(ARCHIVE));
            engine.save(&self.obtain(&engine, image)?, &file)?;
            crate::tree::grant(&file, &file.metadata()?, 0o444)?;
            Ok(file.metadata()?.len())
        };
        self.cache.lend(&format!("saved {}", image.reference()), fill).map(SavedImage)
    }

    pub fn drop_idle(&self) -> io::Result<()> {
        self.cache.shrink_to(0)
    }

    fn unpack(&self, image: &Image, draft: &Path, sandbox: &Sandbox, task_io: &TaskIo) -> Result<u64, TaskError> {
        let (engine, scratch) = (self.engine(task_io), Scratch::inside(draft)?);
        let (held, dirs) = (self.obtain(&engine, image)?, sandbox.dirs(scratch.path())?);
        let archive = dirs.home().join(ARCHIVE);
        engine.export(&held, &archive)?;
        dirs.give_to_job(&archive)?;
        let job = Job { is_limited: false, ..Job::shell(UNPACK, UNPACK_TIMEOUT) };
        sandbox
            .run(&dirs, &job, task_io)?
            .ensure_success("unpacking the image")
            .map_err(|failure| anyhow::anyhow!("{failure}"))?;
        // Moving a folder takes leave to write to it, which some images' roots lack.
        crate::tree::grant(&dirs.source(), &dirs.source().metadata()?, 0o700)?;
        fs::rename(dirs.source(), draft.join("root"))?;
        fs::write(draft.join("variables"), serde_json::to_vec(held.variables())?)?;
        Ok(archive.metadata()?.len())
    }

    fn obtain(&self, engine: &Engine, image: &Image) -> Result<LocalImage, TaskError> {
        let held = engine.obtain(image)?;
        if held.size > self.cache.most_bytes {
            let [size, most] = [held.size, self.cache.most_bytes].map(limits::size);
            let message = format!("the image {} takes {size}, and this worker keeps {most} of images", image.name);
            return Err(TaskError::failed(message));
        }
        Ok(held)
    }

    fn ensure_usable(&self, image: &Image, sandbox: &Sandbox) -> Result<(), TaskError> {
        if !sandbox.isolate {
            return Err(TaskError::failed("an image needs the sandbox that --no-isolation turns off"));
        }
        image::full_name(&image.to_string()).ok().with_context(|| format!("{image} is not an image's name"))?;
        Ok(self.ensure_allowed(&image.name)?)
    }

    fn ensure_allowed(&self, name: &str) -> Result<(), Failure> {
        if image::is_allowed(name, &self.allowed) {
            return Ok(());
        }
        let allowed = if self.allowed.is_empty() { "none".into() } else { self.allowed.join(", ") };
        Err(Failure::new(format!("the image {name} is not among those that --allow-image allows here ({allowed})")))
    }

    fn engine<'a>(&'a self, task_io: &'a TaskIo) -> Engine<'a> {
        Engine { program: &self.engine, task_io }
    }
}

impl Root {
    pub fn path(&self) -> &str {
        self.variables.get("PATH").map_or(SYSTEM_PATH, String::as_str)
    }

    pub(super) fn has_folder(&self, folder: &str) -> bool {
        rootfs_mounts::first_obstacle(&self.folder, folder.as_ref()).is_none()
    }

    /// Whether the image has nothing at this path, and no link on the way to it.
    pub(super) fn has_room_for(&self, path: &str) -> bool {
        let obstacle = rootfs_mounts::first_obstacle(&self.folder, path.as_ref());
        obstacle.is_some_and(|obstacle| rootfs_mounts::outside(&self.folder, obstacle).symlink_metadata().is_err())
    }
}
