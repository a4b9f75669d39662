//! The cache of `weavec-run`.

use anyhow::Result;

use crate::Work;

const COUNT: &str = "find cache/copies -type f -name libparse.so | wc -l";

#[test]
fn concurrent_runs_share_one_copy_and_a_warm_run_reads_no_library() -> Result<()> {
    let work = Work::new("shared")?;
    let script = "cp release/bin/{parser,other}
        for name in parser other parser other parser other; do weavec-run release/bin/$name good & done; wait";
    assert_eq!(work.shell(script)?, "6\n".repeat(6));
    assert_eq!(work.shell(COUNT)?, "1\n");
    assert_eq!(work.shell("stat -c %a cache; ls cache/leases")?, "700\n");
    let warm = "weavec-run release/bin/parser good
        strace -e trace=openat weavec-run release/bin/parser good";
    assert!(!work.expect(warm, 0, &["/index/"])?.contains("libparse.so"));
    Ok(())
}

#[test]
fn a_change_to_any_input_is_noticed() -> Result<()> {
    let work = Work::new("changed")?;
    let run = "weavec-run release/bin/parser good";
    let build = |result: u32, folder: &str| {
        format!(
            "echo 'int parse_name(void) {{ return {result}; }}' |
             $CC -xc - -shared -o {folder}/libparse.so; touch -d 2020-01-01 {folder}/libparse.so"
        )
    };
    work.shell("mkdir first")?;
    for (change, expected) in [
        (build(1, "release/lib"), "1\n"),
        (build(2, "release/lib"), "2\n"),
        (build(3, "first"), "3\n"),
        ("rm first/*".into(), "2\n"),
        ("rm -r cache/copies/*".into(), "2\n"),
        ("truncate -s 40 cache/index/*".into(), "2\n"),
    ] {
        let script = format!("export LD_LIBRARY_PATH=first; {change}; {run}; sleep 0.05; {run}");
        assert_eq!(work.shell(&script)?, expected.repeat(2), "{change}");
    }
    Ok(())
}

#[test]
fn it_is_trimmed_to_its_size_but_for_what_is_in_use() -> Result<()> {
    let work = Work::new("bounded")?;
    let script = format!(
        "mkfifo input; weavec-run release/bin/parser input & exec 3>input
         weavec-run --cache-size 0 true 3>&-; {COUNT}; cat good >&3; exec 3>&-; wait $!
         weavec-run --cache-size 0 true; find cache/copies cache/index -type f | wc -l"
    );
    assert_eq!(work.shell(&script)?, "1\n6\n0\n");
    work.expect("chmod 777 cache; weavec-run true", 125, &["other users"])?;
    Ok(())
}
