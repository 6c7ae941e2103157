//! A Python index, a sparse cargo registry and git repositories on loopback, filled by the real packaging tools.

use std::fs;
use std::path::Path;
use std::process::Command;

use samebits_model::digest::Digest;
use serde_json::json;
use tempfile::TempDir;

use super::http_server::{HttpServer, folder_routes};
use super::{folder, samebits, shell, write_files};

/// A back end that lies in the source, so that no test needs the internet. It stamps `SOURCE_DATE_EPOCH`, or else the time.
const BACKEND: &str = r#"
import base64, hashlib, os, time, zipfile
def build_wheel(folder, settings=None):
    name = 'tally-1.0-py3-none-any.whl'
    pack(os.path.join(folder, name), {'tally.py': open('tally.py').read()})
    return name
def pack(path, files):
    files['tally-1.0.dist-info/WHEEL'] = 'Wheel-Version: 1.0\nGenerator: tally 1.0\n'
    digest = lambda text: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip('=')
    files['tally-1.0.dist-info/RECORD'] = ''.join(f'{name},sha256={digest(text)},{len(text)}\n' for name, text in files.items())
    with zipfile.ZipFile(path, 'w') as wheel:
        for name, text in files.items():
            info = zipfile.ZipInfo(name, time.gmtime(int(os.environ.get('SOURCE_DATE_EPOCH', time.time())))[:6])
            info.external_attr = 0o100644 << 16
            wheel.writestr(info, text, zipfile.ZIP_DEFLATED, int(os.environ.get('LEVEL', 6)))
"#;

pub const WHEEL: &str = "tally-1.0-py3-none-any.whl";

/// The registry is served below this folder too.
pub const PATH_TOKEN: &str = "hunter2hunter3hunter4";

pub struct Registry {
    pub folder: TempDir,
    pub url: String,
    _server: HttpServer,
}

impl Registry {
    pub fn start() -> Self {
        let folder = folder(&[]);
        let pages = folder.path().to_owned();
        let page = async move |axum::extract::Path(name): axum::extract::Path<String>| {
            fs::read(pages.join(format!("{name}.html"))).map_err(|_| axum::http::StatusCode::NOT_FOUND)
        };
        let routes = folder_routes(folder.path()).route("/simple/{name}/", axum::routing::get(page));
        let server = HttpServer::serve(routes.clone().nest(&format!("/{PATH_TOKEN}"), routes));
        let url = server.url.clone();
        let config = json!({ "dl": format!("{url}/files/crates/{{crate}}-{{version}}.crate") }).to_string();
        let mirror =
            format!("source.crates-io.replace-with = 'near'\nsource.near.registry = 'sparse+{url}/files/index/'\n");
        let pip = format!("[global]\nindex_url = {url}/simple\n");
        write_files(
            folder.path(),
            &[("index/config.json", &config), ("cargo/config.toml", &mirror), ("pip.conf", &pip)],
        );
        Self { folder, url, _server: server }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Our program, on a machine whose pip and cargo are set to use this registry.
    pub fn samebits(&self) -> Command {
        let mut command = samebits();
        command.env("CARGO_HOME", self.path().join("cargo")).env("PIP_CONFIG_FILE", self.path().join("pip.conf"));
        command.env_remove("PIP_INDEX_URL").env_remove("PIP_EXTRA_INDEX_URL").current_dir(self.path());
        command
    }

    /// Publishes `tally` 1.0 from the repository `tally`. `before_wheel` is a shell command that the source archive misses.
    pub fn publish_wheel(&self, before_wheel: &str) {
        let project = "[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n";
        let files = [
            ("tally/pyproject.toml", project),
            ("tally/backend.py", BACKEND),
            ("tally/tally.py", "def count(): return 1\n"),
        ];
        write_files(self.path(), &files);
        let script = format!(
            "cd tally; [ -d .git ] || {{ git init -q; git add .; git commit -qm one; git tag v1.0; }}
             git archive --prefix tally-1.0/ -o ../tally-1.0.tar.gz HEAD
             export SOURCE_DATE_EPOCH=1700000000; {before_wheel}
             python3 -B -c 'import backend; backend.build_wheel(\"..\")'"
        );
        shell(self.path(), &script);
        self.list_files("tally", &[WHEEL, "tally-1.0.tar.gz"]);
    }

    pub fn list_files(&self, project: &str, names: &[&str]) {
        let link = |name: &&str| format!("<a href='../../files/{name}#sha256={}'>{name}</a>", self.digest(name));
        fs::write(self.path().join(format!("{project}.html")), names.iter().map(link).collect::<String>()).unwrap();
    }

    /// Packages a member of the workspace `gauges`, after a shell command in its folder. `meter` depends on `dial`.
    pub fn publish_crate(&self, name: &str, before: &str) {
        if !self.path().join("gauges").exists() {
            let manifest = |name: &str| {
                format!(
                    "[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\nrepository = '{}/git/gauges'\n",
                    self.url
                )
            };
            let meter = manifest("meter") + "[dependencies]\ndial = { path = '../dial', version = '1' }\n";
            let files = [
                ("gauges/Cargo.toml", "[workspace]\nmembers = ['dial', 'meter']\nresolver = '2'\n"),
                ("gauges/dial/Cargo.toml", &manifest("dial")),
                ("gauges/dial/src/lib.rs", "pub fn turn() {}\n"),
                ("gauges/meter/Cargo.toml", &meter),
                ("gauges/meter/src/lib.rs", "pub use dial::turn;\n"),
            ];
            write_files(self.path(), &files);
            shell(self.path(), "mkdir crates; cd gauges; git init -q; git add .; git commit -qm one");
        }
        let script = format!(
            "export CARGO_HOME=$PWD/cargo CARGO_TARGET_DIR=$PWD/target; rm -rf cargo/registry; cd gauges/{name}; {before}
             cargo package -q --no-verify --allow-dirty; mv $CARGO_TARGET_DIR/package/{name}-1.0.0.crate ../../crates
             git clean -qfd ..; git checkout -q ..; git commit -q --allow-empty -m later"
        );
        shell(self.path(), &script);
        let dial = json!({ "name": "dial", "req": "^1", "features": [], "optional": false, "default_features": true, "kind": "normal" });
        let version = json!({
            "name": name, "vers": "1.0.0", "deps": if name == "meter" { vec![dial] } else { Vec::new() }, "features": {},
            "cksum": self.digest(&format!("crates/{name}-1.0.0.crate")), "yanked": false,
        });
        write_files(self.path(), &[(&format!("index/{}/{}/{name}", &name[..2], &name[2..4]), &version.to_string())]);
    }

    pub fn digest(&self, file: &str) -> Digest {
        Digest::of(fs::read(self.path().join(file)).unwrap())
    }
}
