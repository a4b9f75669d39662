//! redis's unit tests, against Debian's own server and clients.

use std::os::unix::fs::symlink;
use std::path::Path;

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use weavec_tests::packages;
use weavec_tests::process::Run;

use crate::compare::{Side, compare};
use crate::{guard_with_libraries, offline, plain, sources, trial};

const UNITS: &str = "acl acl-v2 auth bitfield bitops client-eviction dump expire functions geo \
    hyperloglog info info-command introspection introspection-2 keyspace latency-monitor lazyfree \
    limits maxmemory memefficiency multi networking obuf-limits other pause printver protocol \
    pubsub pubsubshard querybuf replybufsize scan scripting shutdown slowlog sort tracking \
    violations wait type/hash type/incr type/list type/list-2 type/list-3 type/set type/stream \
    type/stream-cgroups type/string type/zset";

/// These tests assert on the statistics of jemalloc, whose place the runtime takes. They run, and
/// a report or a crash counts, but their verdicts do not.
const DEFRAGMENTS: &str = "Active defrag";

pub fn trials() -> Vec<Trial> {
    let of = |unit: &'static str| {
        trial(format!("redis/{unit}"), move |name| {
            packages::install(&["tcl", "procps", "iproute2"])?;
            let tree = sources::build("redis", &[])?;
            compare(name, "redis-tools", DEFRAGMENTS, |side| {
                run(&tree, unit, side)
            })
        })
    };
    UNITS.split_whitespace().map(of).collect()
}

fn run(tree: &Path, unit: &str, side: &Side) -> Result<Vec<String>> {
    plain("cp", tree)
        .args(["-a", "tests"])
        .arg(side.dir)
        .succeed()?;
    let bin = side.dir.join("src");
    std::fs::create_dir(&bin)?;
    // The checker is the server under another name.
    for (name, file) in [
        ("redis-server", "/usr/bin/redis-check-rdb"),
        ("redis-cli", "/usr/bin/redis-cli"),
    ] {
        if side.is_guarded {
            guard_with_libraries(file.as_ref(), &bin.join(name))?;
        } else {
            symlink(file, bin.join(name))?;
        }
    }
    let mut command = offline(side.dir);
    command.args([
        "tclsh",
        "tests/test_helper.tcl",
        "--clients",
        "1",
        "--durable",
        "--dont-clean",
    ]);
    let outcome = side.run(command.arg("--single").arg(format!("unit/{unit}")))?;
    let text = outcome.stdout_text();
    let verdicts = ["[ok]", "[err]", "[exception]", "[skip]", "[ignore]"];
    let results = Vec::from_iter(
        (text
            .lines()
            .filter(|line| verdicts.iter().any(|it| line.starts_with(it))))
        .map(|line| match line.contains(DEFRAGMENTS) {
            true => format!("ran {DEFRAGMENTS}"),
            false => (line.rsplit_once(" (").map_or(line, |(test, _time)| test)).to_owned(),
        }),
    );
    let has_ended = text.contains("The End");
    ensure!(side.is_guarded || has_ended, "it did not finish\n{outcome}");
    Ok([results, Vec::from_iter(has_ended.then(|| "ended".into()))].concat())
}
