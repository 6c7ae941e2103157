//! How each kind of project is usually built.

use std::fs;
use std::path::Path;

use crate::source::Listing;

pub struct Guess {
    pub kind: &'static str,
    pub prepare: Option<String>,
    pub build: String,
    pub products: Products,
}

pub enum Products {
    Globs(Vec<String>),
    /// Whatever a trial build leaves at or below this folder.
    Below(String),
    /// The same, but not in its subfolders.
    In(&'static str),
    /// The image of this Dockerfile. `build` is then empty.
    Image(&'static str),
}

/// The best first. A later one is for when that does not build, or makes nothing.
type Guesser = fn(&Path) -> Vec<Guess>;

/// A file that marks the kind of project. A package's own build comes before that of what it packs.
const MARKS: [(&str, Guesser); 14] = [
    ("debian/rules", |_| vec![debian()]),
    ("pyproject.toml", |folder| vec![python(folder)]),
    ("setup.py", |folder| vec![python(folder)]),
    ("Cargo.toml", |_| vec![cargo()]),
    ("go.mod", go),
    ("pom.xml", |_| vec![maven()]),
    ("package.json", |folder| vec![npm(folder)]),
    ("CMakeLists.txt", cmake),
    ("meson.build", meson),
    ("configure", |folder| make(folder, "./configure\n")),
    ("configure.ac", |folder| make(folder, "autoreconf --install\n./configure\n")),
    ("GNUmakefile", |folder| make(folder, "")),
    ("Makefile", |folder| make(folder, "")),
    ("makefile", |folder| make(folder, "")),
];
const DOCKERFILES: [&str; 2] = ["Dockerfile", "Containerfile"];
const MAKEFILES: [&str; 5] = ["GNUmakefile", "Makefile", "makefile", "Makefile.in", "Makefile.am"];

/// A mark that is source comes before one that a build may have generated, such as an untracked `configure`.
pub fn guesses(folder: &Path, source: &Listing, can_build_images: bool) -> Vec<Guess> {
    let present = || MARKS.iter().filter(|(mark, _)| folder.join(mark).is_file());
    let best = present().find(|(mark, _)| source.has(mark)).or_else(|| present().next());
    let mut guesses = best.map(|(_, guess)| guess(folder)).unwrap_or_default();
    // An image packs what the others build.
    if let Some(file) = DOCKERFILES.into_iter().find(|file| folder.join(file).is_file())
        && (can_build_images || guesses.is_empty())
    {
        guesses.insert(
            0,
            Guess { kind: "container", prepare: None, build: String::new(), products: Products::Image(file) },
        );
    }
    guesses
}

pub fn marks() -> String {
    [&DOCKERFILES[..], &MARKS.map(|(mark, _)| mark)].concat().join(", ")
}

/// dpkg-buildpackage writes beside the source, where a build may not.
fn debian() -> Guess {
    let build = "mkdir -p packages/source\n\
                 find . -mindepth 1 -maxdepth 1 ! -name packages -exec mv -t packages/source {} +\n\
                 cd packages/source\ndpkg-buildpackage --build=binary --no-sign";
    Guess {
        kind: "Debian",
        prepare: None,
        build: build.into(),
        products: Products::Globs(vec!["packages/*.deb".into()]),
    }
}

fn python(folder: &Path) -> Guess {
    let project: Option<toml::Table> =
        fs::read_to_string(folder.join("pyproject.toml")).ok().and_then(|text| text.parse().ok());
    let declared = project.as_ref().and_then(|project| project.get("build-system")?.get("requires")?.as_array());
    let declared = declared.into_iter().flatten().filter_map(toml::Value::as_str);
    // An older setuptools asks for `wheel` only once it runs.
    let needs: Vec<_> = declared.chain(["setuptools", "wheel"]).map(crate::shell::word).collect();
    Guess {
        kind: "Python",
        prepare: Some(format!("python3 -m pip download --dest \"$HOME/wheels\" {}", needs.join(" "))),
        build: "python3 -m pip wheel --no-deps --no-index --find-links \"$HOME/wheels\" --wheel-dir dist .".into(),
        products: Products::Globs(vec!["dist/*.whl".into()]),
    }
}

fn cargo() -> Guess {
    let (prepare, build) = (Some("cargo fetch".into()), "cargo build --release --offline".into());
    Guess { kind: "Cargo", prepare, build, products: Products::In("target/release/") }
}

/// A Makefile knows the tags and the version that a release gets, but its first target may only print help.
fn go(folder: &Path) -> Vec<Guess> {
    let prepare = (!folder.join("vendor/modules.txt").is_file()).then(|| "go mod download".to_owned());
    let guess = |build: &str, products| Guess { kind: "Go", prepare: prepare.clone(), build: build.into(), products };
    let by_make = makefile(folder).map(|text| {
        let has_target = text.lines().any(|line| line.starts_with("build:"));
        guess(if has_target { "make build" } else { "make" }, Products::Below(String::new()))
    });
    by_make.into_iter().chain([guess("go build -o bin/ ./...", Products::In("bin/"))]).collect()
}

/// Only a real build fetches every plugin that a build needs.
fn maven() -> Guess {
    Guess {
        kind: "Maven",
        prepare: Some("mvn --batch-mode -DskipTests package clean".into()),
        build: "mvn --batch-mode --offline -DskipTests package".into(),
        products: Products::Globs(vec!["**/target/*.[jwe]ar".into()]),
    }
}

fn npm(folder: &Path) -> Guess {
    let install = if folder.join("package-lock.json").is_file() { "npm ci" } else { "npm install" };
    let build = "npm run build --if-present\nnpm pack --offline".into();
    Guess { kind: "npm", prepare: Some(install.into()), build, products: Products::Globs(vec!["*.tgz".into()]) }
}

fn cmake(folder: &Path) -> Vec<Guess> {
    let out = unused_name(folder, "build");
    let build = format!("cmake -S . -B {out} -DCMAKE_BUILD_TYPE=Release\ncmake --build {out} --parallel \"$(nproc)\"");
    let built = Guess { kind: "CMake", prepare: None, build, products: Products::Below(format!("{out}/")) };
    vec![installed(folder, &built, |stage| format!("DESTDIR=\"$PWD/{stage}\" cmake --install {out}")), built]
}

fn meson(folder: &Path) -> Vec<Guess> {
    let out = unused_name(folder, "build");
    let build = format!("meson setup {out} --buildtype release\nmeson compile -C {out}");
    let built = Guess { kind: "meson", prepare: None, build, products: Products::Below(format!("{out}/")) };
    vec![installed(folder, &built, |stage| format!("meson install -C {out} --destdir \"$PWD/{stage}\"")), built]
}

fn make(folder: &Path, first: &str) -> Vec<Guess> {
    let build = format!("{first}make -j\"$(nproc)\"");
    let built = Guess { kind: "Make", prepare: None, build, products: Products::Below(String::new()) };
    let can_install =
        folder.join("Makefile.am").is_file() || makefile(folder).is_some_and(|text| text.contains("DESTDIR"));
    let install = |stage: &str| format!("make install DESTDIR=\"$PWD/{stage}\"");
    can_install.then(|| installed(folder, &built, install)).into_iter().chain([built]).collect()
}

/// What a project installs is what it ships. `install` is given the folder to install into.
fn installed(folder: &Path, built: &Guess, install: impl Fn(&str) -> String) -> Guess {
    let stage = unused_name(folder, "stage");
    let build = format!("{}\n{}", built.build, install(&stage));
    Guess { kind: built.kind, prepare: None, build, products: Products::Globs(vec![stage]) }
}

/// A folder that is there already holds sources, or an old build that is tied to its path.
fn unused_name(folder: &Path, name: &str) -> String {
    if folder.join(name).symlink_metadata().is_ok() { format!("samebits-{name}") } else { name.into() }
}

fn makefile(folder: &Path) -> Option<String> {
    let bytes = MAKEFILES.iter().find_map(|name| fs::read(folder.join(name)).ok())?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}
