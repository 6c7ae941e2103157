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
    Below(&'static str),
    /// The same, but not in its subfolders.
    In(&'static str),
}

type Guesser = fn(&Path) -> Guess;

/// A file that marks the kind of project. A package's own build comes before that of what it packs.
const MARKS: [(&str, Guesser); 13] = [
    ("debian/rules", debian),
    ("pyproject.toml", python),
    ("setup.py", python),
    ("Cargo.toml", cargo),
    ("go.mod", go),
    ("pom.xml", maven),
    ("package.json", npm),
    ("CMakeLists.txt", cmake),
    ("configure", |_| make("./configure\n")),
    ("configure.ac", |_| make("autoreconf --install\n./configure\n")),
    ("GNUmakefile", |_| make("")),
    ("Makefile", |_| make("")),
    ("makefile", |_| make("")),
];

/// A mark that is source comes before one that a build may have generated, such as an untracked `configure`.
pub fn guess(folder: &Path, source: &Listing) -> Option<Guess> {
    let present = || MARKS.iter().filter(|(mark, _)| folder.join(mark).is_file());
    present().find(|(mark, _)| source.has(mark)).or_else(|| present().next()).map(|(_, guess)| guess(folder))
}

pub fn marks() -> String {
    MARKS.map(|(mark, _)| mark).join(", ")
}

/// dpkg-buildpackage writes beside the source, where a build may not.
fn debian(_: &Path) -> Guess {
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

fn cargo(_: &Path) -> Guess {
    let (prepare, build) = (Some("cargo fetch".into()), "cargo build --release --offline".into());
    Guess { kind: "Cargo", prepare, build, products: Products::In("target/release/") }
}

fn go(_: &Path) -> Guess {
    let (prepare, build) = (Some("go mod download".into()), "go build -o bin/ ./...".into());
    Guess { kind: "Go", prepare, build, products: Products::In("bin/") }
}

/// Only a real build fetches every plugin that a build needs.
fn maven(_: &Path) -> Guess {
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

fn cmake(_: &Path) -> Guess {
    let build = "cmake -S . -B build -DCMAKE_BUILD_TYPE=Release\ncmake --build build --parallel \"$(nproc)\"".into();
    Guess { kind: "CMake", prepare: None, build, products: Products::Below("build/") }
}

fn make(first: &str) -> Guess {
    Guess { kind: "Make", prepare: None, build: format!("{first}make -j\"$(nproc)\""), products: Products::Below("") }
}
