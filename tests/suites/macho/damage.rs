//! Shows that the checks can fail: each must name the damage that is done to a guarded file.

use anyhow::{Context, Result, bail, ensure};
use libtest_mimic::Trial;
use weavec_test_macho::bytes::Cursor;
use weavec_test_macho::file::{ARM64, File, X86_64, lc};
use weavec_test_macho::unwind::{Fde, Tables};
use weavec_tests::tool::Tool;

use crate::inputs::{GLFW, NINJA, PSYCOPG_X86_64, Wheel};
use crate::pair::Pair;
use crate::{Guarded, kept, rules, signature, unwinding};

/// New bytes at an offset.
pub struct Edit(usize, Vec<u8>);

impl Edit {
    pub fn applied_to(&self, bytes: &[u8]) -> Vec<u8> {
        let mut copy = bytes.to_vec();
        copy[self.0..][..self.1.len()].copy_from_slice(&self.1);
        copy
    }
}

pub fn words(offset: usize, words: &[u32]) -> Edit {
    Edit(
        offset,
        words.iter().flat_map(|word| word.to_le_bytes()).collect(),
    )
}

fn word(file: &File<'_>, offset: usize) -> Option<usize> {
    Some(Cursor::at(file.bytes, offset as u64).ok()?.u32().ok()? as usize)
}

/// Adds to the word at `offset`.
fn add(file: &File<'_>, offset: usize, amount: i32) -> Option<Edit> {
    Some(words(
        offset,
        &[(word(file, offset)? as u32).wrapping_add_signed(amount)],
    ))
}

fn command(file: &File<'_>, kind: u32) -> Option<usize> {
    Some(file.command(kind)?.offset)
}

fn segment(file: &File<'_>, name: &str) -> Option<usize> {
    let mut commands = file.all(&[lc::SEGMENT]);
    Some(
        commands
            .find(|it| it.body().name().is_ok_and(|it| it == name))?
            .offset,
    )
}

fn section(file: &File<'_>, name: &str) -> Option<usize> {
    Some(file.sections().find(|it| it.name == name)?.offset as usize)
}

/// The start of the table whose offset is the `index`th word of a command's body.
fn table(file: &File<'_>, kind: u32, index: usize) -> Option<usize> {
    word(file, command(file, kind)? + 8 + 4 * index)
}

/// The FDE of a guarded copy that has an exception table.
fn copy<'a>(file: &File<'a>) -> Option<Fde<'a>> {
    (Tables::read(file).ok()?.fdes.into_iter()).rfind(|fde| fde.lsda().is_some())
}

fn lsda(file: &File<'_>) -> Option<usize> {
    let address = copy(file)?.lsda()?.pointer();
    Some(file.at(address).ok()?.0.as_ptr() as usize - file.bytes.as_ptr() as usize)
}

/// What the checks must say, and the damage.
type Damage = (&'static str, fn(&File<'_>) -> Option<Edit>);

const TO_A_PROGRAM: &[Damage] = &[
    ("unknown type of file", |_| Some(words(12, &[1]))),
    ("must slide", |it| add(it, 24, -0x20_0000)),
    ("do not fill their area", |it| add(it, 16, -1)),
    ("is required", |it| {
        Some(words(command(it, lc::UUID)?, &[0x8000_0077]))
    }),
    ("0 UUIDs", |it| Some(words(command(it, lc::UUID)?, &[0x77]))),
    ("wrong size", |it| {
        Some(words(command(it, lc::UUID)?, &[lc::FUNCTION_STARTS]))
    }),
    ("2 entry points", |it| {
        Some(words(command(it, lc::DATA_IN_CODE)?, &[lc::UNIXTHREAD]))
    }),
    ("page zero", |it| {
        Some(words(segment(it, "__PAGEZERO")? + 32, &[0x4000, 0]))
    }),
    ("out of order in memory", |it| {
        add(it, segment(it, "__WEAVEC_TEXT")? + 24, -0x4000)
    }),
    ("out of order in the file", |it| {
        add(it, segment(it, "__WEAVEC_TEXT")? + 40, -0x4000)
    }),
    ("larger in the file", |it| {
        add(it, segment(it, "__WEAVEC_DATA")? + 32, -8)
    }),
    ("wrong protection", |it| {
        Some(words(segment(it, "__WEAVEC_TEXT")? + 56, &[7, 7]))
    }),
    ("wrong protection", |it| {
        Some(words(segment(it, "__DATA_CONST")? + 68, &[0]))
    }),
    ("lies outside", |it| {
        add(it, segment(it, "__WEAVEC_TEXT")? + 72 + 40, 0x4000)
    }),
    ("wrong offset", |it| {
        add(it, segment(it, "__WEAVEC_TEXT")? + 72 + 48, 4)
    }),
    ("is not last", |it| {
        add(it, segment(it, "__LINKEDIT")? + 48, -16)
    }),
    ("misaligned", |it| {
        add(it, command(it, lc::FUNCTION_STARTS)? + 8, 4)
    }),
    ("out of place", |it| {
        add(it, command(it, lc::SYMTAB)? + 8, -8)
    }),
    ("groups of symbols", |it| {
        add(it, command(it, lc::DYSYMTAB)? + 12, 1)
    }),
    ("indirect symbol is missing", |it| {
        Some(words(table(it, lc::DYSYMTAB, 12)?, &[1 << 20]))
    }),
    ("not executable", |it| {
        add(it, command(it, lc::MAIN)? + 8, 1 << 28)
    }),
    ("entry point or initialiser changed", |it| {
        add(it, command(it, lc::MAIN)? + 8, 4)
    }),
    ("unknown opcode", |it| {
        Some(Edit(table(it, lc::DYLD_INFO_ONLY, 0)?, vec![0xF0]))
    }),
    ("no writable segment", |it| {
        Some(Edit(
            table(it, lc::DYLD_INFO_ONLY, 0)?,
            vec![0x11, 0x21, 0, 0x51, 0],
        ))
    }),
    ("library ordinal", |it| {
        Some(Edit(
            table(it, lc::DYLD_INFO_ONLY, 2)?,
            b"\x1F\x40a\0\x51\x72\0\x90\0".to_vec(),
        ))
    }),
    ("has a cycle", |it| {
        Some(Edit(
            table(it, lc::DYLD_INFO_ONLY, 8)?,
            b"\0\x01a\0\0".to_vec(),
        ))
    }),
    ("UUID changed", |it| add(it, command(it, lc::UUID)? + 8, 1)),
    ("ordinals changed", |it| {
        add(it, command(it, lc::LOAD_DYLIB)? + 24, 1)
    }),
    ("version of __unwind_info", |it| {
        add(it, section(it, "__unwind_info")?, 1)
    }),
    ("the original at", |it| {
        let header = section(it, "__unwind_info")?;
        add(it, header + word(it, header + 4)?, 0x100)
    }),
    ("no FDE's offset", |it| {
        Some(words(section(it, "__eh_frame")? + copy(it)?.offset(), &[0]))
    }),
    // Its saved registers go twice as far down.
    ("its copy at", |it| {
        let cie = section(it, "__eh_frame")? + copy(it)?.cie().offset();
        let minus_a_word = it.bytes[cie..].iter().position(|&byte| byte == 0x78)?;
        Some(Edit(cie + minus_a_word, vec![0x70]))
    }),
    ("Terminate", |it| {
        Some(Edit(lsda(it)?, vec![0xFF, 0xFF, 1, 0]))
    }),
    ("has a wrong hash", |it| add(it, section(it, "__stubs")?, 1)),
    ("malformed signature", |it| {
        add(it, table(it, lc::CODE_SIGNATURE, 0)?, 1)
    }),
];

const TO_CHAINS: &[Damage] = &[
    ("unknown version", |it| {
        add(it, table(it, lc::CHAINED_FIXUPS, 0)?, 1)
    }),
    ("count of segments", |it| {
        let header = table(it, lc::CHAINED_FIXUPS, 0)?;
        add(it, header + word(it, header + 4)?, -1)
    }),
    ("names no import", |it| {
        Some(words(table(it, lc::CHAINED_FIXUPS, 0)? + 16, &[1]))
    }),
    ("library ordinal", |it| {
        let header = table(it, lc::CHAINED_FIXUPS, 0)?;
        add(it, header + word(it, header + 8)?, 100)
    }),
    ("leaves its page", |it| {
        Some(words(section(it, "__got")? + 4, &[0xFFF8_0000]))
    }),
    ("became", |it| add(it, section(it, "__got")?, 1)),
];

const TO_METADATA: &[Damage] = &[
    ("__objc_methname changed", |it| {
        add(it, section(it, "__objc_methname")?, 1)
    }),
    ("became", |it| add(it, section(it, "__objc_classlist")?, 8)),
];

pub fn trials(tool: &'static Tool) -> [Trial; 3] {
    let sets: [(_, &Wheel, _, _, _); _] = [
        (
            "program",
            &NINJA,
            "ninja/data/bin/ninja",
            ARM64,
            TO_A_PROGRAM,
        ),
        (
            "chains",
            &PSYCOPG_X86_64,
            "psycopg2/.dylibs/libintl.8.dylib",
            X86_64,
            TO_CHAINS,
        ),
        (
            "metadata",
            &GLFW,
            "glfw/libglfw.3.dylib",
            ARM64,
            TO_METADATA,
        ),
    ];
    sets.map(|(name, wheel, path, cpu, damages)| {
        crate::trial(format!("damage::{name}"), move |dir| {
            all_are_found(&Guarded::make(tool, wheel, path, dir)?, cpu, damages)
        })
    })
}

fn all_are_found(guarded: &Guarded, cpu: u32, damages: &[Damage]) -> Result<()> {
    let file = File::for_cpu(&guarded.bytes, cpu)?;
    let judge = |bytes: &[u8]| {
        rules::check(&File::read(bytes)?)?;
        let pair = Pair::read(&guarded.original, bytes, cpu)?;
        kept::check(&pair)?;
        unwinding::check(&pair)?;
        signature::check_ad_hoc(&pair.guarded)
    };
    judge(file.bytes).context("before any damage")?;
    for (expected, damage) in damages {
        let edit = damage(&file).with_context(|| format!("no place for `{expected}`"))?;
        let Err(error) = judge(&edit.applied_to(file.bytes)) else {
            bail!("`{expected}` went unnoticed");
        };
        let message = format!("{error:#}");
        ensure!(
            message.contains(expected),
            "expected `{expected}`, not `{message}`"
        );
    }
    Ok(())
}
