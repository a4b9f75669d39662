//! What dyld sees of the runtime.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result, ensure};
use weavec_loader::abi::{Entry, Verb};
use weavec_test_macho::exports;
use weavec_test_macho::file::{holds, lc};
use weavec_test_macho::fixups::Target;
use weavec_tests::zig::Zig;

use crate::Runtime;

/// The size of the runtime's own record of an interposed function.
pub const RECORD: usize = 64;

/// The symbols that libSystem's stub lists for the runtime's architecture.
fn stub_symbols(runtime: &Runtime) -> Result<BTreeSet<String>> {
    let stub = fs::read_to_string(Zig::prepare()?.stubs().join("libSystem.tbd"))?;
    let wanted = if runtime.is_arm64() {
        "arm64-macos"
    } else {
        "x86_64-macos"
    };
    let words = |list: &str| {
        let words = list
            .split(',')
            .map(|word| word.trim().trim_matches('\'').to_owned());
        BTreeSet::from_iter(words)
    };
    let (mut is_wanted, mut symbols) = (false, BTreeSet::new());
    for (key, list) in stub.split(']').filter_map(|entry| entry.rsplit_once('[')) {
        if key.trim_end().ends_with("targets:") {
            is_wanted = words(list).contains(wanted);
        } else if is_wanted && key.trim_end().ends_with("symbols:") {
            symbols.extend(words(list));
        }
    }
    Ok(symbols)
}

pub fn imports_only_what_the_stub_has(runtime: &Runtime) -> Result<()> {
    let libraries = runtime.file.paths(lc::DEPENDENCIES)?;
    ensure!(
        libraries == ["/usr/lib/libSystem.B.dylib"],
        "it needs {libraries:?}"
    );
    let stub = stub_symbols(runtime)?;
    ensure!(stub.contains("_thread_suspend") && !stub.contains("_epoll_wait"));
    ensure!(stub.contains("_stat$INODE64") != runtime.is_arm64());
    for fixup in &runtime.fixups {
        if let Target::Import(import) = fixup.target {
            ensure!(
                import.ordinal == 1 && stub.contains(import.name),
                "{import:?}"
            );
        }
    }
    Ok(())
}

/// The entry points of guarded code, as Mach-O spells them.
pub fn entry_points() -> Vec<String> {
    let sizes = |verb| {
        let sizes = [1, 2, 4, 8, 16, 32, 64].into_iter();
        (sizes.filter(move |&size| verb != Verb::Update || size >= 4))
            .map(move |size| Entry::Access { verb, size })
    };
    let accesses = [Verb::Load, Verb::Update, Verb::Store]
        .into_iter()
        .flat_map(sizes);
    let ranges = [false, true].map(|store| Entry::Range { store });
    let all = accesses
        .chain(ranges)
        .chain([Entry::Allocate, Entry::Release]);
    all.map(|entry| format!("_{}", entry.symbol())).collect()
}

/// An export with one of libSystem's names would bind the runtime's own calls to itself.
pub fn exports_only_its_own_names(runtime: &Runtime) -> Result<()> {
    let version = format!(
        "___weavec_runtime_{}",
        env!("CARGO_PKG_VERSION").replace('.', "_")
    );
    let mut exports = exports::read(&runtime.file)?;
    for name in entry_points().into_iter().chain([version]) {
        exports
            .remove(&name)
            .with_context(|| format!("{name} is missing"))?;
    }
    for name in exports.keys() {
        let interfaces = ["___asan_", "___lsan_", "___sanitizer_", "___weavec_"];
        ensure!(
            interfaces.iter().any(|it| name.starts_with(it)),
            "{name} is exported"
        );
    }
    Ok(())
}

/// Each pair of `__interpose`, as the symbols of the gate and of the import.
fn interposed(runtime: &Runtime) -> Result<Vec<(String, String)>> {
    let table = runtime
        .file
        .section("__DATA", "__interpose")
        .context("no table")?;
    let pair = |at| Ok((runtime.name_at(at)?, runtime.name_at(at + 8)?));
    table.memory.clone().step_by(16).map(pair).collect()
}

pub fn interposes_through_gates(runtime: &Runtime) -> Result<()> {
    let pairs = interposed(runtime)?;
    let records = runtime
        .file
        .section("__DATA", "__weavec_next")
        .context("no records")?;
    let records = Vec::from_iter(records.memory.clone().step_by(RECORD));
    let imports = BTreeSet::from_iter(pairs.iter().map(|pair| &pair.1));
    ensure!(records.len() == pairs.len() && imports.len() == pairs.len());
    for at in records {
        let text = runtime.file.contents(&(at + 16..at + RECORD as u64))?;
        let name = std::ffi::CStr::from_bytes_until_nul(text)?.to_str()?;
        let (import, ours) = (runtime.name_at(at)?, runtime.name_at(at + 8)?);
        ensure!(
            pairs.contains(&(format!("weavec_gate_{name}"), import.clone())),
            "{name}"
        );
        let plain = import[1..]
            .replace("$DARWIN_EXTSN", "_extended")
            .replace("$INODE64", "");
        ensure!(plain == name, "{name} stands in for {import}");
        ensure!(
            ours.contains(&format!("{}{name}17h", name.len())),
            "{name} leads to {ours}"
        );
    }
    Ok(())
}

pub fn interposes_what_it_should(runtime: &Runtime) -> Result<()> {
    let imports = BTreeSet::from_iter(interposed(runtime)?.into_iter().map(|pair| pair.1));
    let stub = stub_symbols(runtime)?;
    let allocator =
        "_malloc _calloc _realloc _free _valloc _aligned_alloc _posix_memalign _malloc_size";
    let fortified = stub
        .iter()
        .map(String::as_str)
        .filter(|name| name.ends_with("_chk"));
    let fortified = Vec::from_iter(fortified.filter(|name| name.starts_with("___")));
    ensure!(fortified.contains(&"___strlcpy_chk"));
    for name in allocator.split(' ').chain(fortified) {
        ensure!(imports.contains(name), "{name} is not interposed");
    }
    for name in &imports {
        // With one of these, libmalloc would no longer send the others through `malloc`.
        ensure!(!name.starts_with("_malloc_type_"), "{name} is interposed");
        // The guard of such a name would take its records for larger than they are.
        ensure!(
            !stub.contains(&format!("{name}$INODE64")),
            "{name} has narrow inodes"
        );
    }
    Ok(())
}

pub fn is_signed_and_starts_without_thread_locals(runtime: &Runtime) -> Result<()> {
    let count = |kinds: &[u8]| {
        runtime
            .file
            .sections()
            .filter(|it| kinds.contains(&it.holds))
            .count()
    };
    ensure!(
        count(&[holds::THREAD_VARIABLES]) == 0,
        "dyld would allocate its thread-locals"
    );
    ensure!(
        count(&[holds::INITIALISERS, holds::INITIALISER_OFFSETS]) == 1,
        "nothing starts it"
    );
    let is_signed = runtime.file.command(lc::CODE_SIGNATURE).is_some();
    ensure!(
        is_signed || !runtime.is_arm64(),
        "arm64 runs no unsigned code"
    );
    Ok(())
}
