//! CPython's regression suite, against Debian's interpreter and extension modules.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::{Result, ensure};
use libtest_mimic::Trial;
use weavec_tests::process::Run;
use weavec_tests::{packages, workspace};

use crate::compare::{Side, compare};
use crate::{guard_with_libraries, offline, plain, trial};

const PROGRAM: &str = "bin/python3.11";
const EXTENSIONS: &str = "lib/python3.11/lib-dynload";

const MODULES: &str = "ast functools threading subprocess signal ctypes \
    abc array asyncgen audioop base64 bigmem binascii bisect bool buffer builtin bytes bz2 call \
    class cmath cmd_line code codeccallbacks codecencodings_cn codecencodings_iso2022 \
    codecencodings_jp codecs collections compile complex context coroutines crypt csv \
    dataclasses datetime dbm decimal deque descr dict dis enum epoll except_star exceptions \
    faulthandler fcntl fileio finalization float fork1 format fractions frame fstring gc \
    generators grammar gzip hash hashlib heapq hmac import importlib int iter itertools json list \
    locale long lzma marshal math memoryio memoryview mmap multibytecodec operator ordered_dict \
    os patma peepholer pickle posix pty pyexpat queue random range re readline resource select \
    set sort ssl strtod struct super symtable syntax sys sys_setprofile sys_settrace thread \
    threading_local threadsignals time traceback tracemalloc tuple types typing unicode \
    unicodedata uuid weakref weakset xml_etree_c yield_from zlib zoneinfo _xxsubinterpreters";

pub fn trials() -> Vec<Trial> {
    let mut trials = Vec::new();
    for allocator in ["pymalloc", "malloc"] {
        for module in MODULES.split_whitespace() {
            let name = format!("cpython/{allocator}/test_{module}");
            trials.push(trial(name, move |name| {
                packages::install(&["libpython3.11-testsuite", "iproute2"])?;
                compare(
                    name,
                    "python3.11",
                    racy_test(module).unwrap_or(""),
                    |side| run(module, allocator, side),
                )
            }));
        }
    }
    trials
}

/// A test that sometimes uses freed memory. docs/upstream-suites.md explains it.
fn racy_test(module: &str) -> Option<&'static str> {
    (module == "_xxsubinterpreters").then_some("test_create_thread")
}

fn run(module: &str, allocator: &str, side: &Side) -> Result<Vec<String>> {
    static INSTALLED: [OnceLock<PathBuf>; 2] = [const { OnceLock::new() }; 2];
    let prefix = INSTALLED[usize::from(side.is_guarded)]
        .get_or_init(|| install(side.is_guarded).expect("Python is copied"));
    let mut command = offline(side.dir);
    command
        .env("PYTHONMALLOC", allocator)
        .arg(prefix.join(PROGRAM));
    command.args([
        "-m",
        "test",
        "--verbose",
        "--timeout=900",
        &format!("test_{module}"),
    ]);
    command.args(racy_test(module).map(|test| format!("--ignore={test}")));
    let outcome = side.run(&mut command)?;
    let text = outcome.stdout_text();
    let results =
        text.lines()
            .filter_map(|line| match line.split_once(' ').unwrap_or((line, "")) {
                ("FAIL:" | "ERROR:" | "OK" | "FAILED", _) => Some(line),
                ("Ran", _) => line.split(" in ").next(),
                _ => None,
            });
    let results = Vec::from_iter(results.map(String::from));
    ensure!(
        side.is_guarded || !results.is_empty(),
        "no test ran\n{outcome}"
    );
    Ok([results, vec![outcome.status.to_string()]].concat())
}

/// A copy of the installation, which the interpreter finds from its own place.
fn install(is_guarded: bool) -> Result<PathBuf> {
    let name = if is_guarded { "guarded" } else { "unguarded" };
    let prefix = workspace::scratch_dir(&format!("upstream/python-{name}"))?;
    let usr = Path::new("/usr");
    let mut copy = plain("cp", usr);
    copy.args(["-a", "--parents", PROGRAM, "lib/python3.11"]);
    copy.arg(&prefix).succeed()?;
    if is_guarded {
        guard_with_libraries(&usr.join(PROGRAM), &prefix.join(PROGRAM))?;
        for entry in fs::read_dir(usr.join(EXTENSIONS))? {
            let entry = entry?;
            guard_with_libraries(
                &entry.path(),
                &prefix.join(EXTENSIONS).join(entry.file_name()),
            )?;
        }
    }
    Ok(prefix)
}
