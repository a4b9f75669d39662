//! Files that cannot be guarded are refused by name, and leave nothing behind.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use libtest_mimic::Trial;
use weavec_test_macho::file::{File, lc};
use weavec_tests::process::Run;
use weavec_tests::tool::Tool;

use crate::damage::{Edit, words};
use crate::inputs::PSYCOPG_ARM64;

type Change = fn(&File<'_>) -> Option<Edit>;

/// Each has the word that the refusal must hold. No public wheel has such a file.
const CHANGES: [(&str, Change); 2] = [
    ("arm64e", |_| Some(words(8, &[0x8000_0002]))),
    ("encrypted", |file| {
        // The two commands have the same size.
        let command = [lc::ENCRYPTION_INFO, 24, 0x4000, 0x4000, 1, 0];
        Some(words(file.command(lc::UUID)?.offset, &command))
    }),
];

pub fn trials(tool: &'static Tool) -> [Trial; 2] {
    CHANGES.map(|(word, change)| {
        crate::trial(format!("refusals::{word}"), move |dir| {
            is_refused(tool, word, change, dir)
        })
    })
}

fn is_refused(tool: &Tool, word: &str, change: Change, dir: &Path) -> Result<()> {
    let input = PSYCOPG_ARM64.copy("psycopg2/.dylibs/libpq.5.dylib", dir)?;
    let bytes = fs::read(&input)?;
    fs::write(
        &input,
        change(&File::read(&bytes)?)
            .context("nothing to change")?
            .applied_to(&bytes),
    )?;
    // Relative names keep the word out of any path in the message.
    let mut command = tool.command("libpq.5.dylib".as_ref(), "output".as_ref());
    let outcome = command
        .arg(crate::runtime_option()?)
        .current_dir(dir)
        .run()?;
    let is_clear = outcome.status.code() == Some(1) && outcome.stderr_text().contains(word);
    ensure!(is_clear, "expected a refusal that says `{word}`\n{outcome}");
    ensure!(fs::read_dir(dir)?.count() == 1, "it left a file behind");
    Ok(())
}
