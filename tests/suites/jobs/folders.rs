//! Guarding a folder, and asking how fully a file is guarded.

use std::fs;

use anyhow::Result;
use weavec_tests::wheels;

use crate::Work;

#[test]
fn a_folder_keeps_its_layout_links_and_modes() -> Result<()> {
    let work = Work::new("layout")?;
    work.shell(
        "cd release; mkdir -p empty share/deep/er; echo text >share/notes; chmod 604 share/notes
         ln -s nowhere dangling; ln -s bin/parser alias; ln share/notes share/again
         ln lib/libparse.so share/deep/hard.so; ln -s ../../../lib/libparse.so share/deep/er/libparse.so
         $CC -static $C/parser.c $C/parse.c -o bin/static; head -c 200 bin/parser >$'cut\\e[1m'
         cp bin/parser bin/privileged; chmod 4755 bin/privileged; chmod 555 share .",
    )?;
    let said = [
        "skipped   bin/static: it is statically linked",
        "skipped   bin/privileged: it is set-uid",
        "skipped   cut\\u{1b}[1m: the file is truncated",
        "in 2 of 5 binaries",
    ];
    work.expect("weavec-rewrite release -o out --summary s.json", 0, &said)?;
    let list =
        |top| format!("cd {top}; find . ! -name 'libweavec*' -printf '%p %M %n %l\n' | sort");
    assert_eq!(work.shell(&list("release"))?, work.shell(&list("out"))?);
    work.shell("cmp {release,out}/bin/static; cmp {release,out}/share/notes")?;
    work.shell("chmod -R u+w release out; rm -r release; mv out moved")?;
    work.ensure_guarded("moved/alias")?;
    work.ensure_guarded("LD_LIBRARY_PATH=moved/share/deep/er moved/bin/parser")?;

    let summary = work.json("s.json")?;
    assert_eq!(summary["version"], 1);
    assert_eq!(summary["files"].as_array().map(Vec::len), Some(5));
    assert_eq!(
        summary["files"][0]["images"][0]["coverage"]["percent"],
        100.0
    );
    // The static program is nearly all of the code.
    assert!(
        summary["coverage"]["percent"]
            .as_f64()
            .is_some_and(|it| it < 1.0)
    );
    Ok(())
}

#[test]
fn a_real_wheel_works_once_it_is_guarded() -> Result<()> {
    let work = Work::new("wheel")?;
    let platform = format!("manylinux2014_{}", std::env::consts::ARCH);
    let wheel = wheels::unpack("ujson==5.10.0", Some((&platform, "3.11")))?;
    let script = format!(
        "weavec-rewrite '{}' -o out --min-coverage 95; weavec-rewrite --inspect out/ujson*.so
         PYTHONPATH=out /usr/bin/python3 -c 'import ujson; print(ujson.dumps(ujson.loads(\"[1, 2.5]\")))'",
        wheel.display()
    );
    work.expect(&script, 0, &["is guarded by", "\n[1,2.5]\n"])?;
    Ok(())
}

#[test]
fn a_run_that_fails_writes_nothing() -> Result<()> {
    let work = Work::new("nothing")?;
    work.shell("mkdir out taken plain; touch taken/mine plain/text")?;
    for (script, reason) in [
        ("weavec-rewrite release -o taken", "is not an empty folder"),
        ("weavec-rewrite release -o release/bin/x", "is inside it"),
        ("weavec-rewrite plain -o out/x", "holds no program"),
        (
            "weavec-rewrite release -o out/x --exclude nobody",
            "matches no",
        ),
        (
            "weavec-rewrite release -o out/x --summary no/s",
            "cannot write no/s",
        ),
        (
            "weavec-rewrite release -o out/x --exclude main --min-coverage 99",
            "asks for 99%",
        ),
        (
            "weavec-rewrite release/bin/parser -o out/x --checks none --min-coverage 1",
            "0.00%",
        ),
        (
            "weavec-rewrite release/bin/parser -o out/x --summary release/bin/parser",
            "names the input",
        ),
        (
            "ulimit -f 100; weavec-rewrite release -o out/x",
            "File too large",
        ),
    ] {
        work.expect(script, 1, &[reason])?;
        assert_eq!(work.shell("ls -A out taken")?, "out:\n\ntaken:\nmine\n");
    }
    Ok(())
}

#[test]
fn a_full_disk_leaves_nothing() -> Result<()> {
    let work = Work::new("full")?;
    for input in [
        "release",
        "release/bin/parser",
        "--with-libs release/bin/parser",
    ] {
        let script = format!(
            "mkdir -p out; unshare -rm sh -c 'mount -t tmpfs -o size=200k none out &&
             weavec-rewrite {input} -o out/x; echo status $? left: $(ls -A out).'"
        );
        work.expect(&script, 0, &["No space left", "status 1 left: ."])?;
    }
    Ok(())
}

#[test]
fn a_terminal_shows_progress_and_an_interrupt_leaves_nothing() -> Result<()> {
    let work = Work::new("interrupt")?;
    // More work than any machine does before the bar appears.
    work.shell("mkdir out; for n in $(seq 20); do cp /usr/bin/gdb release/bin/gdb$n; done")?;
    let script = "mkfifo keys; exec 3<>keys; touch screen
         (until grep -q 'guarding \\[' screen; do sleep 0.05; done; printf '\\3' >&3) &
         TERM=xterm script -qefc 'stty cols 80; exec weavec-rewrite release -o out/x' screen <&3";
    work.expect(script, 130, &["% of "])?;
    assert_eq!(work.shell("rm -r release; ls -A out")?, "");
    Ok(())
}

#[test]
fn inspection_survives_strip_and_reads_the_first_release() -> Result<()> {
    let work = Work::new("inspect")?;
    let summary = work.shell("weavec-rewrite release/bin/parser -o p --exclude main")?;
    let lines = Vec::from_iter(summary.lines().skip(1));
    work.expect("strip p; weavec-rewrite --inspect p", 0, &lines)?;
    work.expect(
        "weavec-rewrite --inspect p --min-coverage 100",
        1,
        &["asks for 100%"],
    )?;
    work.expect(
        "weavec-rewrite --inspect release/bin/parser",
        1,
        &["is not guarded"],
    )?;
    work.expect("weavec-rewrite --inspect good", 1, &["cannot inspect good"])?;

    // That release wrote the same, but for the record.
    let mut bytes = fs::read(work.dir.join("p"))?;
    let record = bytes.windows(14).position(|it| it == b"weavec-record:");
    bytes[record.expect("it has a record")] = b'-';
    fs::write(work.dir.join("p"), bytes)?;
    let said = ["0.1.0 (", "--checks filter", "did not record", "excluded"];
    work.expect("weavec-rewrite --inspect p", 0, &said)?;
    work.expect(
        "weavec-rewrite --inspect p --min-coverage 1",
        1,
        &["unknown"],
    )?;
    Ok(())
}

#[test]
fn the_runtime_can_live_in_another_folder() -> Result<()> {
    let work = Work::new("runtime-dir")?;
    work.expect(
        "weavec-rewrite release -o out --runtime-dir $PWD/system
         mkdir system; mv out/libweavec-rt-* system; strip out/*/* system/*",
        0,
        &["runtime   install out/libweavec-rt-"],
    )?;
    work.ensure_guarded("out/bin/parser")
}
