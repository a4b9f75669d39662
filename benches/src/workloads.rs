//! The jobs that are measured.

use crate::measure::Load;
use crate::memcached;
use crate::programs::{
    BZIP2, EIGEN, JSON, JSONNET, LEVELDB, LUA, PCRE2, Program, QUICKJS, SQLITE, ZLIB, ZSTD,
};

pub struct Workload {
    pub name: &'static str,
    /// Nothing may be tuned on a workload that is held out, so that it stands for unseen programs.
    pub is_held_out: bool,
    pub subject: Subject,
    /// File names are those in the folder of inputs.
    pub arguments: &'static [&'static str],
    pub environment: &'static [(&'static str, &'static str)],
    pub load: Option<Load>,
}

pub enum Subject {
    /// Compiled here, so that it also has an ASan build.
    Compiled(&'static Program),
    /// Debian's binaries, guarded with their libraries. The first is run, and finds the others in
    /// its `PATH`.
    Stock {
        packages: &'static [&'static str],
        commands: &'static [&'static str],
    },
}

const fn tuned(
    name: &'static str,
    program: &'static Program,
    arguments: &'static [&'static str],
) -> Workload {
    Workload {
        is_held_out: false,
        ..held_out(name, Subject::Compiled(program), arguments)
    }
}

const fn held_out(
    name: &'static str,
    subject: Subject,
    arguments: &'static [&'static str],
) -> Workload {
    Workload {
        name,
        is_held_out: true,
        subject,
        arguments,
        environment: &[],
        load: None,
    }
}

const fn stock(packages: &'static [&'static str], commands: &'static [&'static str]) -> Subject {
    Subject::Stock { packages, commands }
}

const SHELL_TOOLS: Subject = stock(
    &["gawk"],
    &[
        "dash", "basename", "cut", "gawk", "grep", "sed", "sort", "wc",
    ],
);

pub const WORKLOADS: &[Workload] = &[
    tuned("lua", &LUA, &["text_index.lua"]),
    tuned("quickjs", &QUICKJS, &["orders.js"]),
    tuned("sqlite", &SQLITE, &["shop.sql"]),
    tuned("bzip2", &BZIP2, &["-9", "--stdout", "medium.corpus"]),
    tuned("zlib", &ZLIB, &["medium.corpus"]),
    tuned("zstd", &ZSTD, &["9", "0", "large.corpus"]),
    tuned("jsonnet", &JSONNET, &["fleet.jsonnet"]),
    tuned("zstd-threads", &ZSTD, &["6", "4", "large.corpus"]),
    tuned("leveldb-threads", &LEVELDB, &["4", "4500"]),
    held_out("json", Subject::Compiled(&JSON), &["access.log"]),
    held_out("eigen", Subject::Compiled(&EIGEN), &["400"]),
    held_out("pcre2", Subject::Compiled(&PCRE2), &["long.log"]),
    Workload {
        // Python's own pools would hide its objects from the checks, and their cost from us.
        environment: &[("PYTHONMALLOC", "malloc"), ("PYTHONHASHSEED", "0")],
        ..held_out(
            "python",
            stock(&["python3.11"], &["python3.11"]),
            &["-s", "lint.py"],
        )
    },
    held_out(
        "perl",
        stock(&["perl"], &["perl"]),
        &["sessions.pl", "access.log"],
    ),
    held_out(
        "xz",
        stock(&["xz-utils"], &["xz"]),
        &["-6", "--stdout", "small.corpus"],
    ),
    Workload {
        environment: &[("GIT_CONFIG_GLOBAL", "/dev/null")],
        ..held_out(
            "git",
            stock(&["git"], &["git"]),
            &["-C", "history.git", "log", "--patch", "--stat", "main"],
        )
    },
    Workload {
        environment: memcached::ENVIRONMENT,
        load: Some(memcached::load),
        ..held_out(
            "memcached",
            stock(&["memcached"], &["memcached"]),
            memcached::ARGUMENTS,
        )
    },
    held_out("shell", SHELL_TOOLS, &["digest.sh", "hourly"]),
];
