//! What `weavec-run` passes through, and what it catches.

use anyhow::Result;

use crate::{OVERFLOW, Work};

const STARTER: &str = "$CC $C/starter.c -Wl,-rpath,'$ORIGIN/../lib' -o release/bin/starter";

#[test]
fn a_command_behaves_as_it_does_alone() -> Result<()> {
    let work = Work::new("transparent")?;
    work.shell(&format!(
        "{STARTER} -Lrelease/lib -Wl,--no-as-needed -lparse; ln -s release/bin/starter alias
         printf '#! /bin/sh  -e \\necho \"$0|$1|$-\"' >script
         printf '#!/usr/bin/env sh\\necho $0 $#' >found; printf '#!./script' >nested
         chmod +x script found nested"
    ))?;
    for command in [
        "$RUN ./alias where",
        "$RUN sh -c 'printf \"[%s]\" \"$0\" \"$@\"; exit 7' zero '' '--help' $'\\xff a'",
        "echo in | $RUN sh -c 'cat; echo out; echo err >&2; echo more >&5' 2>e 5>f; cat e f",
        "$RUN sh -c 'kill -TERM $$' 2>/dev/null",
        "trap '' PIPE HUP; $RUN grep Sig[IB] /proc/self/status",
        "$RUN yes | head -1; echo ${PIPESTATUS[0]}",
        "$RUN ./script a; $RUN ./found a b; $RUN ./nested",
        "$RUN ./missing 2>/dev/null; echo $?; $RUN ./good 2>/dev/null",
    ] {
        let run = |prefix: &str| {
            let script = format!("set +e; RUN='{prefix}'; exec 2>/dev/null\n{command}\necho $?");
            work.shell(&script)
        };
        assert_eq!(run("weavec-run --")?, run("")?, "{command}");
    }
    Ok(())
}

#[test]
fn signals_and_the_end_of_output_pass_through() -> Result<()> {
    let work = Work::new("signals")?;
    // The first `cat` ends only when no process holds the pipe open.
    let script = "mkfifo ready
        weavec-run sh -c 'trap \"exit 42\" USR1; exec >&-; while :; do sleep 0.1; done' >ready &
        cat ready; kill -USR1 $!; wait $!";
    work.expect(script, 42, &[])?;
    let script = "weavec-run sh -c 'echo >&2; while :; do sleep 0.1; done' 2>ready &
        { read; kill -KILL $!; cat; } <ready";
    work.shell(script)?;
    Ok(())
}

#[test]
fn every_way_to_start_a_child_is_followed() -> Result<()> {
    let work = Work::new("children")?;
    work.shell(STARTER)?;
    let by_path = [
        "execve", "execv", "execl", "execle", "spawn", "system", "popen",
    ];
    let by_name = ["execvp", "execvpe", "execlp", "spawnp"];
    let ways = (by_path.map(|way| (way, "release/bin/parser")).into_iter())
        .chain(by_name.map(|way| (way, "parser")));
    for (way, program) in ways {
        let run = format!("PATH=$PATH:release/bin weavec-run --children starter {way} {program}");
        assert_eq!(work.shell(&format!("{run} good"))?, "6\n", "{way}");
        work.expect(&format!("{run} bad"), 1, &[OVERFLOW, "1 distinct error"])?;
    }
    let missing = "weavec-run --children release/bin/starter execl missing good";
    work.expect(missing, 0, &["exec: No such file"])?;
    let many = "weavec-run --children sh -c '/bin/sh -c \"echo \\$#\" $(seq 20000)'";
    assert_eq!(work.shell(many)?, "19999\n");
    Ok(())
}

#[test]
fn plugins_are_guarded_on_request() -> Result<()> {
    let work = Work::new("plugins")?;
    work.shell(STARTER)?;
    for name in [
        "libparse.so",
        "release/lib/libparse.so",
        "$PWD/release/lib/libparse.so",
    ] {
        let run = format!("weavec-run --plugins release/bin/starter dlopen {name}");
        assert_eq!(work.shell(&format!("{run} abc"))?, "3\n");
        let said = ["WRITE of size 1", "parse.c:5", "/release/"];
        work.expect(&format!("{run} abcdefghijklmnop"), 134, &said)?;
    }
    // A plugin without a soname is loaded once, also when another needs it by name.
    let script = "echo 'int calls; int count(void) { return ++calls; }' | $CC -xc - -shared -fPIC -o libone.so
        $CC -xc /dev/null -shared -L. -Wl,--no-as-needed,-rpath,'$ORIGIN' -lone -o libtwo.so
        weavec-run --plugins /usr/bin/python3 -Sc 'from ctypes import CDLL
print(CDLL(\"./libone.so\").count(), CDLL(\"./libtwo.so\").count())'";
    assert_eq!(work.shell(script)?, "1 2\n");
    let missing = "weavec-run --plugins release/bin/starter dlopen libnone.so a";
    work.expect(missing, 2, &["libnone.so: cannot open shared object"])?;
    Ok(())
}

#[test]
fn errors_that_a_parent_hides_are_gathered_once() -> Result<()> {
    let work = Work::new("gathered")?;
    let run = "weavec-run --children --json e.json --sarif e.sarif";
    let script = "sh -c 'for n in 1 2 3; do release/bin/parser bad; done >/dev/null 2>&1; true'";
    let said = ["3 × ", "allocated by"];
    work.expect(&format!("{run} --error-exitcode 9 {script}"), 9, &said)?;
    let reports = work.json("e.json")?;
    assert_eq!(reports.as_array().map(Vec::len), Some(1));
    assert_eq!(
        (&reports[0]["kind"], &reports[0]["count"]),
        (&OVERFLOW.into(), &3.into())
    );
    assert_eq!(
        work.json("e.sarif")?["runs"][0]["results"][0]["ruleId"],
        OVERFLOW
    );

    work.shell(&format!(
        "echo function:put >known; {run} --suppressions known {script}"
    ))?;
    assert_eq!(work.json("e.json")?, serde_json::json!([]));
    work.expect(
        "weavec-run --keep-going release/bin/parser bad",
        1,
        &["27\n"],
    )?;
    Ok(())
}

#[test]
fn leaks_are_reported_on_request() -> Result<()> {
    let work = Work::new("leaks")?;
    work.ensure_guarded("weavec-run --leaks release/bin/parser")?;
    work.shell("grep -v free $C/parse.c >leaky.c; $CC $C/parser.c leaky.c -o leaky")?;
    work.shell("weavec-run ./leaky good")?;
    work.expect("weavec-run --leaks ./leaky good", 23, &["memory-leak"])?;
    Ok(())
}

#[test]
fn what_cannot_be_guarded_is_named() -> Result<()> {
    let work = Work::new("refused")?;
    work.shell("$CC -static $C/parser.c $C/parse.c -o static; weavec-rewrite release -o out")?;
    work.expect("weavec-run ./static good", 125, &["statically linked"])?;
    let child = "weavec-run --children sh -c './static good; ./static good'";
    assert_eq!(
        work.expect(child, 0, &["6\n6\n"])?
            .matches("is not guarded")
            .count(),
        1
    );
    work.ensure_guarded("weavec-run out/bin/parser")
}
