//! Images as toolchains: each made ready for a task, with what is known of its insides.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use samebits_model::image::{Image, System};
use samebits_model::task_error::Result;
use samebits_sandbox::{Images, Root, Settings};

use crate::probe;
use crate::tasks::Context;

pub struct Toolchains {
    pub images: Images,
    /// By digest.
    examined: Mutex<HashMap<String, System>>,
}

impl Toolchains {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        Ok(Self {
            images: Images::new(&settings.images, &settings.cache, settings.isolate)?,
            examined: Mutex::default(),
        })
    }

    /// It also tries the image, so that an unusable one fails the check here and not as a build.
    pub fn resolve(&self, context: &Context, name: &str, is_base: bool) -> Result<Image> {
        let image = self.images.resolve(name, context.task_io)?;
        if is_base {
            self.images.save(&image, context.sandbox, context.task_io)?;
        } else {
            self.enter(context, &image)?;
        }
        Ok(image)
    }

    pub fn enter(&self, context: &Context, image: &Image) -> Result<(Arc<Root>, System)> {
        let root = Arc::new(self.images.open(image, context.sandbox, context.task_io)?);
        let examined = || self.examined.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(system) = examined().get(&image.digest) {
            return Ok((root, system.clone()));
        }
        let system = probe::examine_image(context.sandbox, context.scratch, context.machine, &root)?;
        examined().insert(image.digest.clone(), system.clone());
        Ok((root, system))
    }
}
