//! Other people's readers of Mach-O must take every output without complaint.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use goblin::mach::MachO;
use weavec_tests::process::Run;

pub fn check_with_llvm(path: &Path, architecture: &str) -> Result<()> {
    let tables = "private-headers syms indirect-symbols rebase bind lazy-bind weak-bind dyld-info \
        chained-fixups exports-trie function-starts data-in-code unwind-info objc-meta-data";
    let mut objdump = Command::new("llvm-objdump-19");
    objdump.args(["--macho", "--arch", architecture]).arg(path);
    let outcome = objdump
        .args(tables.split(' ').map(|table| format!("--{table}")))
        .succeed()?;
    ensure!(
        outcome.stderr.is_empty(),
        "llvm-objdump complains\n{outcome}"
    );
    Ok(())
}

/// It must also find what it finds in the original.
pub fn check_with_goblin(original: &[u8], guarded: &[u8]) -> Result<()> {
    let names = |bytes| -> Result<[Vec<String>; 3]> {
        let file = MachO::parse(bytes, 0)?;
        file.segments
            .iter()
            .try_for_each(|segment| segment.sections().map(drop))?;
        let symbols = file.symbols().map(|symbol| Ok(symbol?.0.into()));
        let imports = file
            .imports()?
            .into_iter()
            .filter(|it| !it.name.starts_with("___weavec_"));
        Ok([
            symbols.collect::<Result<_>>()?,
            imports.map(|it| it.name.into()).collect(),
            file.exports()?.into_iter().map(|it| it.name).collect(),
        ]
        .map(|mut names: Vec<String>| {
            names.sort();
            names
        }))
    };
    ensure!(
        names(original)? == names(guarded)?,
        "goblin finds other names"
    );
    Ok(())
}
