use samebits_dockerfile::{Dockerfile, by_products, unpinned};

const STAGES: &str = "\
ARG RELEASE=bookworm
FROM golang:1.22 AS build
RUN make \\
    # why
    all
FROM unused AS tests
RUN make all
FROM debian:${RELEASE:-none} AS base
RUN useradd app
FROM base
COPY --from=build /app /app
COPY --from=busybox@sha256:12 /bin/sh /sh
RUN [\"/app\", \"--warm up\"]
";

fn parse(text: &str) -> Dockerfile {
    Dockerfile::parse(text, None, &Default::default()).unwrap()
}

fn bases(dockerfile: &Dockerfile) -> Vec<&str> {
    dockerfile.bases.iter().map(|base| base.name.as_str()).collect()
}

#[test]
fn only_the_images_that_the_target_needs_are_bases() {
    assert_eq!(bases(&parse(STAGES)), ["golang:1.22", "debian:bookworm", "busybox@sha256:12"]);
    let given = [("RELEASE".into(), "trixie".into())].into();
    assert_eq!(bases(&Dockerfile::parse(STAGES, Some("base"), &given).unwrap()), ["debian:trixie"]);
    assert!(Dockerfile::parse(STAGES, Some("bass"), &given).is_err_and(|error| error.contains("\"bass\"")));
    assert!(bases(&parse("FROM scratch\nCOPY a /\n")).is_empty());
}

#[test]
fn commands_and_history_lead_to_their_lines_however_the_file_was_saved() {
    for text in [STAGES.to_owned(), STAGES.replace('\n', "\r\n"), format!("\u{feff}{STAGES}")] {
        let dockerfile = parse(&text);
        let commands: [&[&str]; 4] = [
            &["/bin/sh", "-c", "make     all"],
            &["/bin/sh", "-c", "onbuild"],
            &["/bin/sh", "-c", "useradd app"],
            &["/app", "--warm up"],
        ];
        let commands = commands.map(|argv| Vec::from_iter(argv.iter().map(|word| word.to_string())));
        let runs = dockerfile.runs_of(commands.iter().map(Vec::as_slice));
        assert_eq!(Vec::from_iter(runs.iter().map(|run| run.map(|run| run.line))), [Some(3), None, Some(9), Some(13)]);

        let script = dockerfile.as_script(runs[0].unwrap());
        assert_eq!(
            (script.len(), Vec::from_iter(script.split_whitespace())),
            (text.len(), vec!["make", "\\", "\\", "all"])
        );

        let history = [
            "sh -c debootstrap",
            "sh -c useradd app",
            "sh -c #(nop) COPY a",
            "sh -c #(nop) COPY b",
            "sh -c /app",
            "sh -c #(nop) CMD",
        ];
        let lines = dockerfile.history_of(&history).into_iter().map(|found| found.map(|found| found.line));
        assert_eq!(Vec::from_iter(lines), [None, Some(9), Some(11), Some(12), Some(13), None]);
    }
}

#[test]
fn what_has_no_exact_version_is_named() {
    let text = "FROM debian\nFROM debian@sha256:12\nCOPY --from=0 a b\n\
                RUN apt-get update && apt-get install -y -o a::b curl jq=1.6 \\\n git >/dev/null\n\
                RUN python3 -m pip install -r needs.txt six==1.16 'click>=8' . && go install x/y@latest\n\
                RUN cargo install --version 1.0.0 hexyl\n";
    let expected = [(1, "the image debian"), (4, "curl and git"), (6, "click>=8 and x/y@latest")];
    assert_eq!(unpinned(&parse(text)), expected.map(|(line, words)| (line, words.to_owned())));
}

#[test]
fn a_patch_may_remove_only_by_products_that_nothing_needs() {
    for entry in ["var/log/apt/term.log", "var/log/.wh.dpkg.log", "root/.cache/pip", "srv/.git/index", "srv/.git/"] {
        assert!(by_products::is_dispensable(entry), "{entry}");
    }
    for entry in ["etc/shadow", "app/a.pyc", "var/lib/rpm/rpmdb.sqlite", "var/lib/dpkg/status", "srv/.gitignore"] {
        assert!(!by_products::is_dispensable(entry), "{entry}");
    }
}

#[test]
fn platforms_are_filled_in_and_odd_files_cost_little() {
    let stages = "FROM a AS build-amd64\nFROM b AS build-arm64\nFROM build-${TARGETARCH}\n";
    assert_eq!(bases(&parse(&format!("ARG TARGETARCH\n{stages}"))), ["a"]);
    assert!(parse("FROM node AS node\nFROM node\n").bases.iter().map(|base| base.is_stage_name).eq([true]));

    let doubled = format!("ARG A=é\n{}FROM $A\n", "ARG A=$A$A\n".repeat(100));
    assert!(bases(&parse(&doubled))[0].len() <= 4096);
    let long = format!("FROM a\n{}", "RUN a\n".repeat(1000));
    assert!(Dockerfile::parse(&long, None, &Default::default()).is_err_and(|error| error.contains("limit")));

    let spaced = parse("\u{feff}FROM a\nRUN é12 \\\n\u{a0}# x \\\n b\n");
    assert_eq!(spaced.as_script(spaced.instructions().next().unwrap()).len(), spaced.text.len());
}
