//! `--with-libs`, and files that find their libraries through `$ORIGIN`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use anyhow::Result;
use weavec_tests::process::Run;

use crate::ensure_one_message;
use crate::project::Project;

/// Builds a program that prints the `ID` of each library that its call passes through.
const MAIN: &str = "$C/chain.c -o in/main -DNEXT=a -Lin/lib -la -Wl,-rpath-link,in/lib";

/// `in/main` needs `in/lib/liba.so`, which needs `libb.so` beside it, which has a bug.
fn chain(name: &str, flags: &str) -> Result<Project> {
    let project = Project::new(name)?;
    project.link("in/lib/libb.so", "-DSELF=b -DID=2 -Wl,-soname,libb.so")?;
    project.link(
        "in/lib/liba.so",
        "-DSELF=a -DID=1 -DNEXT=b -Lin/lib -lb -Wl,-soname,liba.so",
    )?;
    project.gcc(&format!("{MAIN} {flags}"))?;
    Ok(project)
}

const RPATH: &str = "-Wl,-rpath,$ORIGIN/lib,--disable-new-dtags";
const RUNPATH: &str = "-Wl,-rpath,${ORIGIN}/lib,--enable-new-dtags";

#[test]
fn the_result_moves_whole_and_ignores_the_library_path() -> Result<()> {
    let project = chain("libs-move", RPATH)?;
    let summary = project.guard("in/main -o out/main --with-libs")?;
    assert_eq!(summary.matches("% guarded,").count(), 2, "{summary}");
    assert!(summary.contains("libc.so.6 is part of glibc"), "{summary}");
    assert_eq!(
        project.list("out/main.libs")?,
        [".weavec-files", "liba.so", "libb.so"]
    );
    assert_eq!(project.list("out")?.len(), 3);

    project.link("decoy/libb.so", "-DSELF=b -DID=9 -Wl,-soname,libb.so")?;
    fs::rename(project.path("out"), project.path("moved"))?;
    fs::remove_dir_all(project.path("in"))?;
    assert_eq!(
        project.output("LD_LIBRARY_PATH=decoy moved/main")?,
        "1 2 0\n"
    );
    project.ensure_stopped("moved/main bug")?;
    assert_eq!(project.output("moved/main loaded libb.so")?, "1 2 0\n");
    Ok(())
}

#[test]
fn libraries_are_found_where_the_loader_finds_them() -> Result<()> {
    for (name, flags, path) in [
        ("rpath", RPATH, "other"),
        ("runpath", RUNPATH, "other"),
        ("foreign", RUNPATH, "foreign:absent;other"),
        ("variant", RUNPATH, "variants"),
        (
            "tokens",
            "-Wl,-rpath,$ORIGIN/$LIB:$ORIGIN/lib,--disable-new-dtags",
            "",
        ),
        ("platform", RUNPATH, "$ORIGIN/$PLATFORM"),
    ] {
        let project = chain(&format!("libs-search-{name}"), flags)?;
        for (id, folder) in (3..).zip([
            "other",
            "variants",
            "variants/glibc-hwcaps/x86-64-v2",
            "in/lib/x86_64-linux-gnu",
            "in/x86_64",
            "in/haswell",
        ]) {
            let flags = format!("-DSELF=b -DID={id} -Wl,-soname,libb.so");
            project.link(&format!("{folder}/libb.so"), &flags)?;
        }
        let mut foreign = fs::read(project.path("in/lib/libb.so"))?;
        foreign[18] = goblin::elf::header::EM_AARCH64 as u8;
        fs::create_dir(project.path("foreign"))?;
        fs::write(project.path("foreign/libb.so"), foreign)?;
        // `$ORIGIN` is where the program really is.
        symlink("in/main", project.path("link"))?;

        let native = project.output(&format!("LD_LIBRARY_PATH={path} ./link"))?;
        let mut guard = project.tool("link -o out/main --with-libs");
        guard.env("LD_LIBRARY_PATH", path).succeed()?;
        assert_eq!(project.output("out/main")?, native, "{name}");
    }
    Ok(())
}

#[test]
fn a_missing_library_is_named_and_nothing_is_written() -> Result<()> {
    // Unlike an RPATH, this does not serve the libraries that `liba.so` needs.
    let project = chain("libs-missing", RUNPATH)?;
    let outcome = project.tool("in/main -o out/main --with-libs").run()?;
    ensure_one_message(&outcome, "cannot find libb.so, which ")?;
    assert!(project.list("out")?.is_empty());
    Ok(())
}

#[test]
fn symbols_are_looked_up_in_the_same_order() -> Result<()> {
    let project = chain("libs-order", RPATH)?;
    // Breadth first, this `b` comes before that of `libb.so`.
    project.link("in/lib/libz9.so", "-DSELF=b -DID=7")?;
    project.gcc(&format!("{MAIN} {RPATH} -Wl,--no-as-needed -lm -lz9"))?;
    project.guard("in/main -o out/main --with-libs")?;
    assert_eq!(project.output("in/main")?, "1 7 0\n");
    assert_eq!(project.output("out/main")?, "1 7 0\n");
    Ok(())
}

#[test]
fn versioned_libraries_work_under_any_name() -> Result<()> {
    for (name, soname, needed) in [
        ("nameless", "", "-Lin/lib -la"),
        ("by-path", "", "in/lib/liba.so"),
        ("renamed", "-Wl,-soname,libother.so.1", "-Lin/lib -la"),
    ] {
        let project = Project::new(&format!("libs-{name}"))?;
        fs::write(project.path("map"), "V1 { global: a; };")?;
        let library = "-DSELF=a -DID=1 -Wl,--version-script=map";
        project.link("in/lib/liba.so", library)?;
        project.gcc(&format!("$C/chain.c -o in/main -DNEXT=a {needed} {RPATH}"))?;
        project.link("in/lib/liba.so", &format!("{library} {soname}"))?;
        project.guard("in/main -o out/main --with-libs")?;
        fs::remove_dir_all(project.path("in"))?;
        assert_eq!(project.output("out/main")?, "1 0\n");
        project.ensure_stopped("out/main bug")?;
    }
    Ok(())
}

#[test]
fn a_library_that_cannot_be_guarded_still_loads() -> Result<()> {
    for (name, flags, fate) in [
        ("copied", "-Wl,-soname,liba.so", "is copied unchanged"),
        (
            "left",
            "-Wl,-soname,liba.so,-rpath,$ORIGIN",
            "is left where it is",
        ),
        ("left-nameless", "", "is left where it is"),
    ] {
        let project = chain(&format!("libs-{name}"), RPATH)?;
        let refused = "-DSELF=a -DID=1 -DNEXT=b -Lin/lib -lb -Wl,--defsym=caml_call_gc=a";
        project.link("in/lib/liba.so", &format!("{refused} {flags}"))?;
        let summary = project.guard("in/main -o out/main --with-libs")?;
        assert!(
            summary.contains(&format!("liba.so {fate}: it holds OCaml")),
            "{summary}"
        );
        assert_eq!(
            project.path("out/main.libs/liba.so").exists(),
            name == "copied"
        );
        assert_eq!(project.output("out/main")?, "1 2 0\n");
        project.ensure_stopped("out/main bug")?;
    }
    Ok(())
}

#[test]
fn a_library_brings_its_own_libraries() -> Result<()> {
    let project = chain("libs-library", RPATH)?;
    let flags = format!("-DSELF=a -DID=1 -DNEXT=b -Lin/lib -lb {RUNPATH}");
    project.link("in/liba.so", &flags)?;
    project.link("decoy/libb.so", "-DSELF=b -DID=9 -Wl,-soname,libb.so")?;
    project.guard("in/liba.so -o out/liba.so --with-libs")?;
    project.gcc("$C/chain.c -o in/host")?;
    project.guard("in/host -o out/host")?;
    fs::remove_dir_all(project.path("in/lib"))?;
    assert_eq!(
        project.output("LD_LIBRARY_PATH=decoy out/host open out/liba.so")?,
        "1 2 0\n"
    );
    project.ensure_stopped("out/host open out/liba.so bug")
}

#[test]
fn a_second_run_replaces_only_its_own_files() -> Result<()> {
    let project = chain("libs-again", RPATH)?;
    let command = "in/main -o out/main --with-libs";
    let contents = |files: &[&str]| -> Vec<_> {
        let read = |file: &&str| fs::read(project.path("out").join(file)).unwrap();
        files.iter().map(read).collect()
    };
    let files = ["main", "main.libs/liba.so", "main.libs/libb.so"];
    project.guard(command)?;
    let first = contents(&files);
    fs::write(project.path("out/main.libs/mine"), "mine")?;
    project
        .tool(command)
        .env("RAYON_NUM_THREADS", "1")
        .succeed()?;
    assert!(contents(&files) == first);

    let own_copy = project
        .tool("in/main -o in/lib/libb.so --with-libs")
        .run()?;
    ensure_one_message(&own_copy, "a library that it needs")?;

    project.link("in/lib/liba.so", "-DSELF=a -DID=1")?;
    project.guard(command)?;
    assert_eq!(
        project.list("out/main.libs")?,
        [".weavec-files", "liba.so", "mine"]
    );

    let second = contents(&files[..2]);
    fs::write(project.path("out/main.libs/libb.so"), "mine")?;
    project.link("in/lib/liba.so", "-DSELF=a -DID=5 -DNEXT=b -Lin/lib -lb")?;
    ensure_one_message(&project.tool(command).run()?, "libb.so is in the way")?;
    assert!(contents(&files[..2]) == second && contents(&files[2..]) == [b"mine"]);
    assert_eq!(project.list("out")?.len(), 3);
    Ok(())
}

#[test]
fn origin_still_leads_to_libraries_and_plugins() -> Result<()> {
    for (name, flags) in [("rpath", RPATH), ("runpath", RUNPATH)] {
        let project = Project::new(&format!("origin-{name}"))?;
        project.link("in/lib/liba.so", "-DSELF=a -DID=1")?;
        project.link("in/lib/plugin.so", "-DSELF=a -DID=4")?;
        project.gcc(&format!("{MAIN} {flags}"))?;
        for options in ["", "--with-libs"] {
            project.guard(&format!("in/main -o out/main {options}"))?;
            assert_eq!(project.output("out/main")?, "1 0\n");
            assert_eq!(project.output("out/main open plugin.so")?, "4 0\n");
        }
    }
    Ok(())
}

#[test]
fn origin_in_a_needed_name_still_leads_to_the_library() -> Result<()> {
    let project = Project::new("origin-needed")?;
    project.link(
        "in/lib/liba.so",
        "-DSELF=a -DID=1 -Wl,-soname,$ORIGIN/lib/liba.so",
    )?;
    project.gcc(MAIN)?;
    project.guard("in/main -o out/plain")?;
    assert_eq!(project.output("out/plain")?, "1 0\n");
    project.guard("in/main -o out/main --with-libs")?;
    fs::remove_dir_all(project.path("in"))?;
    project.ensure_stopped("out/main bug")
}

#[test]
fn a_stock_program_loads_only_copies_and_glibc() -> Result<()> {
    let project = Project::new("libs-stock")?;
    project.guard("/bin/ls -o out/ls --with-libs")?;
    assert_eq!(
        project.output("out/ls -lZ /etc/apt")?,
        project.output("/bin/ls -lZ /etc/apt")?
    );
    let loaded = project.output("LD_TRACE_LOADED_OBJECTS=1 out/ls")?;
    let paths = loaded.split_whitespace().filter(|it| it.starts_with('/'));
    let (ours, others): (Vec<_>, Vec<_>) =
        (paths.map(PathBuf::from)).partition(|path| path.starts_with(project.path("out")));
    let names = Vec::from_iter(
        others
            .iter()
            .map(PathBuf::as_path)
            .filter_map(Path::file_name),
    );
    assert!(ours.len() >= 3, "{loaded}");
    assert_eq!(names, ["libc.so.6", "ld-linux-x86-64.so.2"]);
    Ok(())
}

#[test]
fn origin_in_a_call_of_dlopen_prefers_the_new_folder_to_the_old() -> Result<()> {
    let project = Project::new("origin-dlopen")?;
    project.link("in/plugin.so", "-DSELF=a -DID=1")?;
    project.gcc("$C/chain.c -o in/main")?;
    project.guard("in/main -o out/main")?;
    assert_eq!(project.output("out/main open beside")?, "1 0\n");
    project.link("out/plugin.so", "-DSELF=a -DID=2")?;
    assert_eq!(project.output("out/main open beside")?, "2 0\n");
    Ok(())
}

#[test]
fn opening_an_original_by_another_name_gives_the_loaded_copy() -> Result<()> {
    let project = chain("libs-other-name", RPATH)?;
    project.link("in/lib/liba.so", "-DSELF=a -DID=1")?;
    project.guard("in/main -o out/main --with-libs")?;
    symlink("liba.so", project.path("in/lib/libalias.so"))?;
    project.ensure_stopped("out/main open libalias.so bug")?;
    project.link("in/lib/libother.so", "-DSELF=a -DID=3")?;
    assert_eq!(project.output("out/main open libother.so")?, "3 0\n");
    Ok(())
}

#[test]
fn opening_an_original_by_its_path_gives_the_loaded_copy() -> Result<()> {
    let project = chain("libs-original", RPATH)?;
    project.link("in/lib/liba.so", "-DSELF=a -DID=1")?;
    project.guard("in/main -o out/main --with-libs")?;
    symlink("in/lib/liba.so", project.path("alias"))?;
    project.ensure_stopped("out/main open ./alias bug")?;
    project.link("other/liba.so", "-DSELF=a -DID=3")?;
    assert_eq!(project.output("out/main open other/liba.so")?, "3 0\n");
    Ok(())
}
