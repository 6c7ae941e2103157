//! The shell command with which buildah builds the image, inside the sandbox.

use samebits_model::image_build::{BASE_FOLDER, FOLDER, ImageBuild};
use samebits_model::recipe::SOURCE_DATE_EPOCH;

use crate::Dockerfile;

/// Those on which the image's bytes depend. The date follows.
const OPTIONS: &str = "--layers --no-cache --identity-label=false --timestamp";

/// Nothing of the worker's own settings for containers applies. overlay does not work on every file system.
const SET_UP: &str = r#"export TMPDIR=/var/tmp/buildah STORAGE_DRIVER=overlay _CONTAINERS_USERNS_CONFIGURED=done
mkdir "$TMPDIR"
echo '{"default": [{"type": "insecureAcceptAnything"}]}' >"$TMPDIR/policy.json"
policy="--signature-policy=$TMPDIR/policy.json"
builder() { buildah --root "$TMPDIR/$STORAGE_DRIVER" --runroot "$TMPDIR/run" --storage-driver "$STORAGE_DRIVER" "$@"; }
builder images >/dev/null 2>&1 || STORAGE_DRIVER=vfs
"#;

/// `date` is the time of every file and layer of the image, in Unix seconds.
pub fn build_command(build: &ImageBuild, dockerfile: &Dockerfile, date: i64) -> String {
    let mut options = format!("{OPTIONS} {date} --build-arg {SOURCE_DATE_EPOCH}={date}");
    let mut imports = String::new();
    for (index, base) in dockerfile.bases.iter().enumerate() {
        let name = format!("localhost/base-{index}");
        imports += &format!(
            "id=$(builder pull --quiet \"$policy\" docker-archive:{BASE_FOLDER}/{index}.tar)\nbuilder tag \"$id\" {name}\n"
        );
        options += &format!(" --build-context {}", word(&format!("{}=docker-image://{name}", base.spelling)));
    }
    for (name, value) in &build.build_args {
        options += &format!(" --build-arg {}", word(&format!("{name}={value}")));
    }
    if let Some(target) = &build.target {
        options += &format!(" --target={}", word(target));
    }
    let [file, context] = [&build.dockerfile, &build.context].map(|path| word(&format!("./{path}")));
    format!(
        "{SET_UP}{imports}builder build \"$policy\" --isolation chroot --uts host --pull-never --format oci --tag localhost/built {options} --file {file} {context}\n\
         rm -rf {FOLDER}\n\
         builder push --quiet \"$policy\" --disable-compression localhost/built dir:{FOLDER}\n"
    )
}

/// Which builder a verdict is about, and how a team gets the same from its own.
pub fn builder_note(version: Option<&str>) -> String {
    let date = format!("${SOURCE_DATE_EPOCH}");
    // "buildah version 1.28.2 (image-spec …)"
    let version =
        version.and_then(|line| line.split(' ').nth(2)).map(|number| format!(" {number}")).unwrap_or_default();
    format!(
        "The verdict is about buildah{version}, with one date for every file. For the same, set {SOURCE_DATE_EPOCH} to the commit's date and run \
         `buildah build {OPTIONS} {date} --build-arg {SOURCE_DATE_EPOCH}`. Docker was not tested; with BuildKit 0.13 or later, it needs \
         `docker buildx build --no-cache --provenance=false --build-arg {SOURCE_DATE_EPOCH} --output type=image,rewrite-timestamp=true`."
    )
}

/// A recipe holds no NUL, which is all that cannot be quoted.
fn word(text: &str) -> String {
    shlex::try_quote(text).unwrap_or_default().into_owned()
}
