//! The shell commands with which buildah builds the image, inside the sandbox.

use samebits_model::image_build::{BASE_FOLDER, FOLDER, ImageBuild};
use samebits_model::recipe::SOURCE_DATE_EPOCH;

use crate::Dockerfile;

/// Those on which the image's bytes depend. The date follows.
const OPTIONS: &str = "--layers --no-cache --identity-label=false --timestamp";

/// Nothing of the worker's own settings for containers applies.
const SET_UP: &str = r#"export TMPDIR=/var/tmp/buildah _CONTAINERS_USERNS_CONFIGURED=done
policy="--signature-policy=$TMPDIR/policy.json"
builder() {
    read -r driver <"$TMPDIR/driver"
    buildah --root "$TMPDIR/$driver" --runroot "$TMPDIR/run" --storage-driver "$driver" \
        --registries-conf /dev/null --registries-conf-dir "$TMPDIR/registries" "$@"
}
"#;

/// overlay does not work on every file system.
const MAKE_STORE: &str = r#"mkdir -p "$TMPDIR/registries"
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$TMPDIR/policy.json"
echo overlay >"$TMPDIR/driver"
builder images >/dev/null 2>&1 || echo vfs >"$TMPDIR/driver"
"#;

/// Runs before the build, and puts this many base images into a new store.
pub fn import_command(bases: usize) -> String {
    let import = |index| {
        format!(
            "id=$(builder pull --quiet \"$policy\" docker-archive:{BASE_FOLDER}/{index}.tar)\nbuilder tag \"$id\" {}\n",
            base_name(index)
        )
    };
    format!("{SET_UP}{MAKE_STORE}{}", String::from_iter((0..bases).map(import)))
}

/// Runs after the build, and leaves the image's parts in the artifact's folder, each named by its hash.
pub fn export_command() -> String {
    format!(
        "{SET_UP}rm -rf {FOLDER}\nbuilder push --quiet \"$policy\" --disable-compression localhost/built dir:{FOLDER}\n"
    )
}

/// `date` is the time of every file and layer of the image, in Unix seconds.
pub fn build_command(build: &ImageBuild, dockerfile: &Dockerfile, date: i64) -> String {
    let mut options = format!("{OPTIONS} {date} --build-arg {SOURCE_DATE_EPOCH}={date}");
    let mut tags = String::new();
    for (index, base) in dockerfile.bases.iter().enumerate() {
        // A context would take the place of the stage too.
        if base.is_stage_name {
            tags += &format!("builder tag {} {}\n", base_name(index), word(&format!("localhost/{}", base.spelling)));
        } else {
            options += &format!(
                " --build-context {}",
                word(&format!("{}=docker-image://{}", base.spelling, base_name(index)))
            );
        }
    }
    for (name, value) in &build.build_args {
        options += &format!(" --build-arg {}", word(&format!("{name}={value}")));
    }
    if let Some(target) = &build.target {
        options += &format!(" --target={}", word(target));
    }
    let [file, context] = [&build.dockerfile, &build.context].map(|path| word(&format!("./{path}")));
    let fixed = "--isolation chroot --uts host --pull-never --format oci --tag localhost/built";
    format!("{SET_UP}{tags}builder build \"$policy\" {fixed} {options} --file {file} {context}\n")
}

/// Which builder a verdict is about, and how a team gets the same from its own.
pub fn builder_note(version: Option<&str>) -> String {
    let date = format!("${SOURCE_DATE_EPOCH}");
    // "buildah version 1.28.2 (image-spec …)"
    let version =
        version.and_then(|line| line.split(' ').nth(2)).map(|number| format!(" {number}")).unwrap_or_default();
    format!(
        "The verdict is about buildah{version}, with one date for every file. For the same, set {SOURCE_DATE_EPOCH} to a fixed date, such as the commit's, and run \
         `buildah build {OPTIONS} {date} --build-arg {SOURCE_DATE_EPOCH}`. Docker was not tested; with BuildKit 0.13 or later, it needs \
         `docker buildx build --no-cache --provenance=false --build-arg {SOURCE_DATE_EPOCH} --output type=image,rewrite-timestamp=true`."
    )
}

fn base_name(index: usize) -> String {
    format!("localhost/base-{index}")
}

/// A recipe holds no NUL, which is all that cannot be quoted.
fn word(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}
