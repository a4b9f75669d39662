use std::path::{Path, PathBuf};
use std::process::Command;

use object::{Object, ObjectSection};
use tempfile::TempDir;

use super::{Compiler, DebugFunction};
use crate::elf::File;
use crate::{Format, Result, Setting};

fn run(folder: &Path, line: &str) {
    let mut words = line.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    let status = command.args(words).current_dir(folder).status();
    assert!(status.is_ok_and(|it| it.success()), "{line}");
}

fn build(compile: &str) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    std::fs::write(folder.path().join("sample.c"), include_str!("sample.c")).unwrap();
    run(folder.path(), &format!("{compile} -rdynamic sample.c -o a"));
    let path = folder.path().join("a");
    (folder, path)
}

/// `bytes` were read from `path`.
fn sample_in(bytes: &[u8], path: &Path, given: Option<&Path>) -> Result<Option<DebugFunction>> {
    let file = File::parse(bytes)?;
    let setting = Setting {
        source: path.into(),
        ..Setting::default()
    };
    let program = file.read(&setting, given)?;
    let symbols = file.function_symbols();
    let (_, code) = symbols.iter().find(|(name, _)| name == b"sample").unwrap();
    Ok(program.debug.function(code.start).cloned())
}

fn sample(path: &Path) -> Option<DebugFunction> {
    sample_in(&std::fs::read(path).unwrap(), path, None).unwrap()
}

#[test]
fn finds_fixed_variables_and_tells_unoptimised_code() {
    let builds = [
        ("gcc -g", Some(Compiler::Gcc)),
        ("gcc -O2 -O0 -gdwarf-4 -gz", Some(Compiler::Gcc)),
        ("gcc -g -fdebug-types-section", Some(Compiler::Gcc)),
        ("gcc -g -gno-record-gcc-switches", None),
        ("gcc -g -O2", None),
        ("gcc -g -O2 -flto", None),
        ("clang-19 -g", Some(Compiler::Clang)),
        ("clang-19 -gdwarf-4", Some(Compiler::Clang)),
        ("clang-19 -gdwarf-4 -O1 -fno-omit-frame-pointer", None),
    ];
    for (compile, unoptimised) in builds {
        let (_folder, path) = build(compile);
        let function = sample(&path).expect(compile);
        assert_eq!(function.name, "sample");
        assert_eq!(function.unoptimised, unoptimised, "{compile}");
        let local = |name| function.locals.iter().find(|it| it.name == name);
        let shapes = ["grid", "pair", "inner", "flexible", "variable"]
            .map(|name| local(name).map(|it| (it.size, it.is_aggregate)));
        let expected = [60, 16, 14].map(|size| Some((size, true)));
        assert_eq!(shapes[..3], expected, "{compile}");
        assert_eq!(shapes[3..], [None, None], "{compile}");
        if unoptimised.is_some() {
            let (scalar, grid) = (local("scalar").unwrap(), local("grid").unwrap());
            assert_eq!((scalar.size, scalar.is_aggregate), (8, false));
            assert!(grid.scope[0].start < scalar.scope[0].start);
        }
    }
}

#[test]
fn uses_a_separate_file_only_for_its_own_build() {
    for compile in ["gcc -g", "gcc -g -Wl,--build-id=none"] {
        let ((folder, path), (_other, other)) = (build(compile), build("gcc -g -O1"));
        let whole = sample(&path);
        run(folder.path(), "objcopy --only-keep-debug a a.debug");
        run(folder.path(), "objcopy -S --add-gnu-debuglink=a.debug a");
        assert!(whole.is_some() && sample(&path) == whole);

        let (linked, moved) = (path.with_extension("debug"), path.with_extension("moved"));
        std::fs::rename(&linked, &moved).unwrap();
        std::fs::copy(&other, &linked).unwrap();
        assert_eq!(sample(&path), None);
        let bytes = std::fs::read(&path).unwrap();
        let given = sample_in(&bytes, &path, Some(&moved)).unwrap();
        assert_eq!(given, whole);
        let refusal = sample_in(&bytes, &path, Some(&other)).err();
        let refusal = refusal.unwrap().to_string();
        assert!(refusal.ends_with(" belongs to another build"), "{refusal}");
    }
}

#[test]
fn survives_damage_to_any_byte() {
    let (_folder, path) = build("gcc -g -O2");
    let bytes = std::fs::read(&path).unwrap();
    let file = object::File::parse(&*bytes).unwrap();
    let mut lost = 0;
    for name in [".debug_info", ".debug_abbrev", ".debug_rnglists"] {
        let section = file.section_by_name(name).unwrap();
        let (start, size) = section.file_range().unwrap();
        for (at, flip) in (start..start + size).flat_map(|at| [(at, 1), (at, 0xFF)]) {
            let mut damaged = bytes.clone();
            damaged[at as usize] ^= flip;
            lost += u32::from(sample_in(&damaged, &path, None).unwrap().is_none());
        }
    }
    assert!(lost > 0);
}
