//! What gdb shows of guarded programs and their core files.

use anyhow::{Result, ensure};

use crate::Work;

const GDB: &str = "gdb -batch -nx -iex 'set debuginfod enabled off'";

/// The function and the place of each frame of the program, from the innermost.
const FRAMES: [(&str, &str); 3] = [
    (" put (", "parse.c:5"),
    (" parse_name (", "parse.c:12"),
    (" main (", "parser.c:12"),
];

fn ensure_frames(output: &str, with_lines: bool) -> Result<()> {
    let mut frames = output.lines().filter(|line| line.starts_with('#'));
    for (function, place) in &FRAMES[usize::from(!with_lines)..] {
        let is_it = |it: &str| it.contains(function) && (!with_lines || it.ends_with(place));
        ensure!(frames.any(is_it), "no frame{function}) {place}\n{output}");
    }
    Ok(())
}

#[test]
fn a_live_program_has_lines_and_stops_at_breakpoints() -> Result<()> {
    let work = Work::new("gdb-live")?;
    let script = format!(
        "weavec-rewrite release -o out
         {GDB} -ex 'set breakpoint pending on' -ex 'break parse.c:15' -ex 'run good' \
           -ex 'print ::text' -ex 'run bad' -ex bt out/bin/parser"
    );
    let said = ["Breakpoint 1", "\"colour=red", "SIGABRT"];
    ensure_frames(&work.expect(&script, 0, &said)?, true)
}

#[test]
fn a_core_file_has_lines_from_a_separate_debug_file() -> Result<()> {
    let work = Work::new("gdb-core")?;
    // gdb writes the core, since the system may send its own anywhere.
    let script = format!(
        "for file in release/*/*; do
           objcopy --only-keep-debug --compress-debug-sections $file $file.debug
           strip $file; objcopy --add-gnu-debuglink=$file.debug $file
         done
         weavec-rewrite release -o shipped
         readelf -SsW shipped/lib/libparse.so | grep -E 'debug_info| put$' && exit 1
         weavec-rewrite release -o out --embed-debug; rm -r release out/*/*.debug
         {GDB} -ex 'run bad' -ex 'gcore core' out/bin/parser >log
         {GDB} -ex bt -ex 'print ::text' out/bin/parser core; rm core"
    );
    ensure_frames(&work.expect(&script, 0, &["\"a_name_that"])?, true)
}

#[test]
fn a_stripped_program_has_the_names_that_it_exports() -> Result<()> {
    let work = Work::new("gdb-stripped")?;
    let script = format!(
        "strip release/lib/*; strip -g release/bin/*; weavec-rewrite release -o out
         readelf -aW out/bin/parser out/lib/* >listing
         {GDB} -ex 'run bad' -ex bt out/bin/parser"
    );
    let output = work.shell(&script)?;
    ensure!(!output.contains("readelf:"), "{output}");
    ensure_frames(&output, false)
}
