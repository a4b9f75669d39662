//! Verifies a code signature as the kernel does, page by page.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use sha2::{Digest, Sha256};
use weavec_test_macho::bytes::{Cursor, part};
use weavec_test_macho::file::{ARM64, EXECUTABLE, File, lc};

const AD_HOC: u32 = 0x2;
const HARDENED_RUNTIME: u32 = 0x1_0000;
const SHA256: u8 = 2;
const HASH_SIZE: u32 = 32;

/// The first directory's slot, and that of the alternatives with other hashes.
const DIRECTORY: u32 = 0;
const ALTERNATIVE: u32 = 0x1000;

/// Only arm64 demands a signature.
pub fn check(file: &File<'_>) -> Result<()> {
    match file.command(lc::CODE_SIGNATURE).is_some() || file.cpu == ARM64 {
        true => verify(file).map(drop),
        false => Ok(()),
    }
}

/// Library validation would refuse the runtime, so the hardened runtime must be off.
pub fn check_ad_hoc(file: &File<'_>) -> Result<()> {
    let flags = verify(file)?;
    ensure!(
        flags & (AD_HOC | HARDENED_RUNTIME) == AD_HOC,
        "the signature has flags {flags:#x}"
    );
    Ok(())
}

pub fn has_hardened_runtime(file: &File<'_>) -> bool {
    verify(file).is_ok_and(|flags| flags & HARDENED_RUNTIME != 0)
}

/// Gives the directory's flags.
fn verify(file: &File<'_>) -> Result<u32> {
    let command = file
        .command(lc::CODE_SIGNATURE)
        .context("it is not signed")?;
    let signed = part(file.bytes, 0, command.body().u32()?.into())?;
    let blobs = blobs(file.table(lc::CODE_SIGNATURE)?)?;
    let mut directories = [DIRECTORY, ALTERNATIVE]
        .into_iter()
        .filter_map(|slot| blobs.get(&slot));
    let directory = directories.find(|it| it.get(37) == Some(&SHA256));
    let directory = *directory.context("no code directory uses SHA-256")?;

    let mut fields = Cursor(directory);
    let [
        magic,
        _,
        version,
        flags,
        hashes,
        name,
        special,
        pages,
        limit,
    ] = fields.big_words()?;
    let [hash_size, _, _, page_bits] = fields.take()?;
    ensure!(
        magic == 0xFADE_0C02 && u32::from(hash_size) == HASH_SIZE,
        "a malformed code directory"
    );
    ensure!(
        !Cursor::at(directory, name)?.text()?.is_empty(),
        "the signature has no identifier"
    );
    ensure!(
        matches!(page_bits, 12 | 14),
        "the signature has a wrong page size"
    );
    let chunks = signed.chunks(1 << page_bits);
    ensure!(
        (limit as usize, pages as usize) == (signed.len(), chunks.len()),
        "the signature does not cover all that is before it"
    );
    let matches = |offset: u32, data: &[u8]| {
        part(directory, offset.into(), HASH_SIZE.into())
            .is_ok_and(|hash| *hash == *Sha256::digest(data))
    };
    for (index, page) in (0..).zip(chunks) {
        ensure!(
            matches(hashes + index * HASH_SIZE, page),
            "page {index} has a wrong hash"
        );
    }
    // Requirements and entitlements are hashed in the slots before the pages.
    for (&slot, blob) in blobs.range(DIRECTORY + 1..ALTERNATIVE) {
        let is_right = slot <= special && matches(hashes.wrapping_sub(slot * HASH_SIZE), blob);
        ensure!(is_right, "blob {slot} has a wrong hash");
    }
    if version >= 0x2_0400 && flags & AD_HOC != 0 {
        let [.., start, _, size, _, code_flags] = fields.big_words::<12>()?;
        let text = &file.segment("__TEXT").context("no __TEXT")?.file;
        ensure!(
            start == 0 && u64::from(size) <= text.end,
            "a wrong executable segment"
        );
        ensure!(
            (code_flags & 1 != 0) == (file.kind == EXECUTABLE),
            "a wrong main-binary flag"
        );
    }
    Ok(flags)
}

fn blobs(signature: &[u8]) -> Result<BTreeMap<u32, &[u8]>> {
    let mut index = Cursor(signature);
    let [magic, size, count] = index.big_words()?;
    ensure!(magic == 0xFADE_0CC0, "a malformed signature");
    let signature = part(signature, 0, size.into())?;
    let blob = |_| {
        let [slot, offset] = index.big_words()?;
        let [_, size] = Cursor::at(signature, offset)?.big_words()?;
        Ok((slot, part(signature, offset.into(), size.into())?))
    };
    (0..count).map(blob).collect()
}
