//! `--runtime`, and the architecture for which this build may carry none.

use std::fs;
use std::path::Path;

use anyhow::{Result, ensure};
use weavec_tests::arm64::Arm64;
use weavec_tests::process::Run;

use crate::refusals::for_target;
use crate::{Sandbox, ensure_guarded, ensure_one_message};

#[test]
fn a_given_runtime_is_the_one_written() -> Result<()> {
    let sandbox = Sandbox::with_program("given-runtime", &[])?;
    sandbox.guard()?;
    let folder = sandbox.dir.join("out");
    let carried = folder.join(&sandbox.files_written()?[0]);
    let bytes = [fs::read(&carried)?, b"another build".into()].concat();
    let given = sandbox.dir.join("runtime.so");
    fs::write(&given, &bytes)?;
    fs::remove_file(carried)?;

    sandbox.command().arg("--runtime").arg(given).succeed()?;
    assert!(fs::read(folder.join(&sandbox.files_written()?[0]))? == bytes);
    ensure_guarded(&sandbox.output)
}

#[test]
fn any_other_file_is_refused() -> Result<()> {
    let sandbox = Sandbox::with_program("wrong-runtime", &[])?;
    let for_arm64 = Arm64::prepare()?.runtime;
    for (given, reason) in [
        (for_arm64.as_path(), "is not the x86-64 runtime"),
        (&sandbox.input, "is not the x86-64 runtime"),
        (&sandbox.dir, "is not the x86-64 runtime"),
        (Path::new("missing.so"), "cannot read missing.so"),
    ] {
        let outcome = sandbox.command().arg("--runtime").arg(given).run()?;
        ensure_one_message(&outcome, reason)?;
        assert!(sandbox.files_written()?.is_empty());
    }
    Ok(())
}

#[test]
fn arm64_has_a_runtime_or_says_how_to_get_one() -> Result<()> {
    let is_carried = Arm64::prepare()?.rustc == Path::new("rustc");
    let sandbox = for_target("aarch64-linux-gnu")?;
    let outcome = sandbox.command().run()?;
    let advice = "rustup target add aarch64-unknown-linux-gnu && cargo build --release";
    let is_right = match is_carried {
        true => sandbox.files_written()?.len() == 2,
        false => outcome.stderr_text().contains(advice) && sandbox.files_written()?.is_empty(),
    };
    ensure!(
        is_right && outcome.status.success() == is_carried,
        "{outcome}"
    );
    Ok(())
}
