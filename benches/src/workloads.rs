//! The jobs that are measured.

use crate::programs::{BZIP2, JSONNET, LEVELDB, LUA, Program, QUICKJS, SQLITE, ZLIB, ZSTD};

pub struct Workload {
    pub name: &'static str,
    pub program: &'static Program,
    /// File names are those in the folder of inputs.
    pub arguments: &'static [&'static str],
}

const fn workload(
    name: &'static str,
    program: &'static Program,
    arguments: &'static [&'static str],
) -> Workload {
    Workload {
        name,
        program,
        arguments,
    }
}

pub const WORKLOADS: &[Workload] = &[
    workload("lua", &LUA, &["text_index.lua"]),
    workload("quickjs", &QUICKJS, &["orders.js"]),
    workload("sqlite", &SQLITE, &["shop.sql"]),
    workload("bzip2", &BZIP2, &["-9", "--stdout", "medium.corpus"]),
    workload("zlib", &ZLIB, &["medium.corpus"]),
    workload("zstd", &ZSTD, &["9", "0", "large.corpus"]),
    workload("jsonnet", &JSONNET, &["fleet.jsonnet"]),
    workload("zstd-threads", &ZSTD, &["6", "4", "large.corpus"]),
    workload("leveldb-threads", &LEVELDB, &["4", "4500"]),
];
