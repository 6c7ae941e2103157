//! Has pgbench send the statements of one lease and report, with no server, HTTP or planner.
//!
//! Their text is read from the record of the server's own queries, so the two sides cannot come to differ in it.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use samebits_model::digest::Digest;
use serde_json::{Value, json};

use crate::crowd;
use crate::stand::{CONNECTIONS, Stand};

/// Words that pick out a query, its arguments, and the prefix under which its row is kept, if it is.
type Step = (&'static str, &'static [&'static str], Option<&'static str>);

const LEASE: &str = "md5(:lease)::uuid";
const SIGN_IN: Step = ("as named_team", &[":secret", "null", ":default"], Some("token_"));
const HOLD: Step = ("workers.id as worker, analysis", &[LEASE, ":token_id"], Some("held_"));
const PIN: Step = ("insert into pins", &[":held_check_id", ":held_team_id", ":digests"], None);
const REQUESTS: [&[Step]; 3] = [
    &[
        ("with seen as", &[":worker", ":token_id", ":seconds"], None),
        ("claim_task(", &[":worker", LEASE, ":seconds"], None),
    ],
    &[HOLD, PIN, ("not exists (select from outlines", &[":held_team_id", ":held_analysis", ":digests"], None)],
    &[
        HOLD,
        ("from tasks where id = $1 and check_id = $2", &[":held_id", ":held_check_id"], None),
        PIN,
        ("begin", &[], None),
        ("is_open!", &[":held_check_id"], None),
        ("select id from tasks where lease_id", &[LEASE], None),
        ("insert into artifacts", &[":held_id", ":artifacts"], None),
        ("set state = 'done'", &[":held_id", ":result"], None),
        ("unprocessed_tasks + 1,", &[":held_check_id", ":small"], None),
        ("commit", &[], None),
    ],
];

/// Tasks a second, between the first tenth and the last, since pgbench's connections begin cold.
pub fn rate(stand: &Stand, tasks: usize, bytes: &str) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("script"), script()?)?;
    let variables = [
        ("turn", "0".into()),
        ("seconds", "3600".into()),
        ("small", "24".into()),
        ("default", "default".into()),
        ("secret", Digest::of(&stand.worker_token).to_string()),
        ("digests", format!("{{{}}}", Digest::of(bytes))),
        ("artifacts", crowd::artifacts(bytes).to_string()),
        ("result", crowd::result(json!({ "kind": "built", "artifacts": [] })).to_string()),
    ];
    let mut pgbench = Command::new("pgbench");
    pgbench.args(["--no-vacuum", "--protocol=prepared", "--jobs=2", "--log", "--file=script"]);
    pgbench.args([format!("--client={CONNECTIONS}"), format!("--transactions={}", tasks / CONNECTIONS as usize)]);
    pgbench.args(variables.map(|(name, value): (_, String)| format!("--define={name}={value}")));
    let output = pgbench.arg(stand.cluster.url()).env("PGOPTIONS", "-c jit=off").current_dir(&folder).output();
    let output = output.context("cannot start pgbench")?;
    ensure!(output.status.success(), "pgbench: {}", String::from_utf8_lossy(&output.stderr));

    let mut ends = Vec::new();
    for log in fs::read_dir(&folder)?.flatten().filter(|entry| entry.file_name() != "script") {
        for line in fs::read_to_string(log.path())?.lines() {
            let fields = line.split(' ').map(str::parse).collect::<Result<Vec<f64>, _>>()?;
            ends.push(fields[4] + fields[5] / 1e6);
        }
    }
    ends.sort_by(f64::total_cmp);
    let (first, last) = (tasks / 10, tasks - tasks / 10);
    Ok((last - first) as f64 / (ends[last] - ends[first]))
}

fn script() -> Result<String> {
    let mut recorded = vec!["begin".to_owned(), "commit".to_owned()];
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.sqlx"))? {
        let record: Value = serde_json::from_slice(&fs::read(entry?.path())?)?;
        recorded.push(record["query"].as_str().context("a record has no query")?.into());
    }
    let mut script = String::from(
        "\\if :turn = 0\nselect id as worker from workers where name = 'worker-' || :client_id \\gset\n\\endif\n\
         \\set turn :turn + 1\n\\set lease random(1, 1000000000000000000)\n",
    );
    for (words, arguments, prefix) in REQUESTS.into_iter().flat_map(|steps| [&SIGN_IN].into_iter().chain(steps)) {
        let takes_as_many = |query: &str| !query.contains(&format!("${}", arguments.len() + 1));
        let found: Vec<_> = recorded.iter().filter(|query| query.contains(words) && takes_as_many(query)).collect();
        let [query] = found[..] else { anyhow::bail!("{} of the server's queries have `{words}`", found.len()) };
        let bind =
            |query: String, (index, argument): (usize, &&str)| query.replace(&format!("${}", index + 1), argument);
        // pgbench would take the type in a column's name for a variable.
        script += &arguments.iter().enumerate().fold(query.replace(": Json", ""), bind);
        script += &prefix.map_or(";\n".into(), |prefix| format!(" \\gset {prefix}\n"));
    }
    Ok(script)
}
