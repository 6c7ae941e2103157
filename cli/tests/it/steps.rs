//! The origin of a difference, in real traces.

use serde_json::{Value, json};

use crate::support::{check, check_folder, folder, items, recipe, text};

fn steps_of(files: &[(&str, &str)]) -> Value {
    check_folder(folder(files).path()).report["steps"].take()
}

fn programs(list: &Value) -> Vec<&str> {
    items(list).map(|process| text(&process["program"])).collect()
}

#[test]
fn a_compiler_is_named_with_its_feeder_its_line_and_the_way_to_the_artifact() {
    let makefile = "WHEN := $(shell date +%s)\nHOST := $(shell uname -n)\nout: a.o b.o\n\tar rcsD $@ $^\n\
                    a.o:\n\t$(CC) -c a.c\nb.o:\n\t$(CC) -DHOST='\"$(HOST)\"' -c b.c\n\tuname -n > unused.log\n";
    let steps = steps_of(&[
        ("samebits.toml", &recipe("make", "")),
        ("Makefile", makefile),
        ("a.c", "int a;"),
        ("b.c", "const char b[] = HOST;"),
    ]);
    assert_eq!(programs(&steps), ["cc1"]);
    let (step, feeder) = (&steps[0], &steps[0]["fed_by"][0]);
    assert!(items(&step["argv"]).any(|word| word == "b.c"));
    assert_eq!((&step["ran_by"]["file"], &step["ran_by"]["line"]["number"]), (&json!("Makefile"), &json!(8)));
    assert_eq!(programs(&step["fed_by"]), ["uname"]);
    assert_eq!((&feeder["argv"], &feeder["printed"]), (&json!(["uname", "-n"]), &json!(["alder", "birch-22"])));
    assert_eq!((&feeder["asked"], &feeder["ran_by"]["line"]["number"]), (&json!(["uname"]), &json!(2)));
    assert_eq!(programs(&step["chain"]), ["as", "ar"]);
    assert_eq!((&step["artifacts"], &step["factors"]), (&json!(["out"]), &json!(["hostname"])));
}

#[test]
fn a_difference_is_followed_through_pipes_renames_maps_and_deleted_files() {
    let copier = "import mmap, os\n\
                  data = open('renamed', 'rb').read()\n\
                  os.remove('renamed')\n\
                  file = os.open('mapped.tmp', os.O_RDWR | os.O_CREAT)\n\
                  os.ftruncate(file, len(data))\n\
                  mmap.mmap(file, len(data)).write(data)\n\
                  os.rename('mapped.tmp', 'mapped')\n";
    let build = "id -un | tr a-z A-Z > first\nmv first renamed\n/usr/bin/python3 -S copy.py\n\
                 cat mapped | rev | sed 's/^/x/' > hidden\nexec 3< hidden\nrm hidden mapped\necho start > out\nsort <&3 >> out";
    let steps = steps_of(&[("samebits.toml", &recipe(build, "")), ("copy.py", copier)]);
    assert_eq!((programs(&steps), &steps[0]["wrote"]), (vec!["id"], &json!("renamed")));
    assert_eq!(programs(&steps[0]["chain"]), ["tr", "python3", "cat", "rev", "sed", "sort"]);
}

#[test]
fn of_several_writers_only_those_whose_share_differs_are_named_earliest_first() {
    let script = "echo head > out\nuname -r >> out\nseq 3 >> out\nunused=$(date)\necho \"by $USER\" >> out\n";
    let steps = steps_of(&[("samebits.toml", &recipe("sh build.sh", "")), ("build.sh", script)]);
    assert_eq!(programs(&steps), ["uname", "sh"]);
    assert_eq!((&steps[0]["factors"], &steps[1]["factors"]), (&json!(["kernel"]), &json!(["user"])));
    assert_eq!(steps[1]["fed_by"], json!([]));
    assert_eq!(steps[1]["ran_by"]["line"]["number"], 5);
}

#[test]
fn arguments_that_come_from_a_differing_file_make_a_carrier_and_not_an_origin() {
    let build = "find parts -type f > list\ncat $(cat list) > out";
    let steps = steps_of(&[("samebits.toml", &recipe(build, "")), ("parts/a", "one\n"), ("parts/b", "two\n")]);
    assert_eq!(programs(&steps), ["find"]);
    assert_eq!(steps[0]["asked"], json!(["listing"]));
}

#[test]
fn the_step_is_the_archiver_and_not_the_compressor_that_it_feeds() {
    for build in ["tar czf out FLAGS notes", "tar c FLAGS notes | gzip > out"] {
        let build = build.replace("FLAGS", "--mtime=@1 --mode=644 --sort=name");
        let steps = steps_of(&[("samebits.toml", &recipe(&build, "budget.runs = 2")), ("notes", "text")]);
        assert_eq!((programs(&steps), programs(&steps[0]["chain"])), (vec!["tar"], vec!["gzip"]));
    }
}

#[test]
fn one_writer_is_found_among_many_who_append_to_a_file_that_is_read_by_turns() {
    let build =
        "for n in $(seq 30); do [ $n != 3 ] || uname -n >> list; seq $n >> list; wc list > size; done; cp list out";
    assert_eq!(programs(&steps_of(&[("samebits.toml", &recipe(build, "budget.runs = 2"))])), ["uname"]);
}

#[test]
fn a_command_in_a_here_document_feeds_the_shell_that_writes_it() {
    let steps = steps_of(&[("samebits.toml", &recipe("cat > out <<END\non $(uname -n)\nEND", "budget.runs = 2"))]);
    assert_eq!((programs(&steps), programs(&steps[0]["fed_by"])), (vec!["sh"], vec!["uname"]));
}

#[test]
fn a_script_of_the_system_is_found_on_the_line_that_names_it() {
    let report = check(&recipe("true\nldd /bin/sh > out", "")).report;
    let ran_by = &report["steps"][0]["ran_by"];
    assert_eq!((&ran_by["command"], &ran_by["line"]["number"]), (&json!("ldd"), &json!(2)), "{report:#}");
}

#[test]
fn a_step_answers_only_for_the_artifacts_that_it_reaches() {
    let build = "mkdir -p debug\nuname -n > debug/app\nuname -r > app";
    let recipe = format!(
        "name = 'a'\nbuild = {build:?}\nartifacts = ['app', 'debug']\nsource = {{ subdir = 'in', files = {{ 'in/a' = '' }} }}"
    );
    let steps = check(&recipe).report["steps"].take();
    let found: Value = items(&steps).map(|step| json!([step["artifacts"], step["factors"]])).collect();
    assert_eq!(found, json!([[["debug/app"], ["hostname"]], [["app"], ["kernel"]]]));
}
