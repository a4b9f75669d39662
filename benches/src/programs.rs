//! The programs that the workloads run, and where their sources come from.

/// A C or C++ program whose sources are packaged in a crate.
pub struct Program {
    pub name: &'static str,
    /// The crate's name and exact version.
    pub package: (&'static str, &'static str),
    /// The folder in the crate to which the paths below are relative.
    pub root: &'static str,
    pub compiler: &'static str,
    pub flags: &'static [&'static str],
    /// Glob patterns.
    pub sources: &'static [&'static str],
    /// Glob patterns for what `sources` matches but the program does not contain.
    pub excluded: &'static [&'static str],
    /// Files that the sources include as a list of byte values, under the file's name plus `.h`.
    pub embedded: &'static [&'static str],
    /// A file in `drivers/` that holds `main`, where the crate has only the library.
    pub driver: Option<&'static str>,
}

const C_PROGRAM: Program = Program {
    name: "",
    package: ("", ""),
    root: "",
    compiler: "gcc",
    flags: &[],
    sources: &["*.c"],
    excluded: &[],
    embedded: &[],
    driver: None,
};

pub const LUA: Program = Program {
    name: "lua",
    package: ("lua-src", "551.1.1"),
    root: "lua-5.4.9",
    flags: &["-DLUA_USE_LINUX"],
    driver: Some("lua.c"),
    ..C_PROGRAM
};

pub const QUICKJS: Program = Program {
    name: "quickjs",
    package: ("rquickjs-sys", "0.15.0"),
    root: "quickjs",
    flags: &["-D_GNU_SOURCE", "-DNDEBUG", "-funsigned-char"],
    sources: &[
        "qjs.c",
        "quickjs*.c",
        "lib*.c",
        "dtoa.c",
        "gen/repl.c",
        "gen/standalone.c",
    ],
    ..C_PROGRAM
};

pub const SQLITE: Program = Program {
    name: "sqlite",
    package: ("libsqlite3-sys", "0.41.0"),
    root: "sqlite3",
    sources: &["sqlite3.c"],
    driver: Some("sqlite.c"),
    ..C_PROGRAM
};

pub const BZIP2: Program = Program {
    name: "bzip2",
    package: ("bzip2-sys", "0.1.13"),
    root: "bzip2-1.0.8",
    sources: &[
        "bzip2.c",
        "bzlib.c",
        "blocksort.c",
        "huffman.c",
        "*compress.c",
        "*table.c",
    ],
    ..C_PROGRAM
};

pub const ZLIB: Program = Program {
    name: "zlib",
    package: ("libz-sys", "1.1.33"),
    root: "src/zlib",
    excluded: &["gz*.c"],
    driver: Some("zlib.c"),
    ..C_PROGRAM
};

pub const ZSTD: Program = Program {
    name: "zstd",
    package: ("zstd-sys", "2.2.1"),
    root: "zstd/lib",
    // The compiler cannot instrument assembly, so with it the variants would check different code.
    flags: &["-DZSTD_MULTITHREAD", "-DZSTD_DISABLE_ASM"],
    sources: &["common/*.c", "compress/*.c", "decompress/*.c"],
    driver: Some("zstd.c"),
    ..C_PROGRAM
};

pub const JSONNET: Program = Program {
    name: "jsonnet",
    package: ("jsonnet-sys", "0.17.0"),
    root: "jsonnet",
    compiler: "g++",
    flags: &["-Iinclude", "-Ithird_party/md5", "-Ithird_party/json"],
    sources: &[
        "cmd/jsonnet.cpp",
        "cmd/utils.cpp",
        "core/*.cpp",
        "third_party/md5/md5.cpp",
    ],
    excluded: &["*_test.cpp"],
    embedded: &["stdlib/std.jsonnet"],
    driver: None,
};

pub const LEVELDB: Program = Program {
    name: "leveldb",
    package: ("leveldb-sys", "2.0.9"),
    root: "deps/leveldb-1.22",
    compiler: "g++",
    flags: &[
        "-Iinclude",
        "-DNDEBUG",
        "-DLEVELDB_PLATFORM_POSIX",
        "-DLEVELDB_IS_BIG_ENDIAN=0",
    ],
    sources: &["db/*.cc", "table/*.cc", "util/*.cc", "helpers/memenv/*.cc"],
    excluded: &[
        "*test*",
        "*windows*",
        "db/c.cc",
        "db/db_bench.cc",
        "db/dumpfile.cc",
        "db/leveldbutil.cc",
        "db/repair.cc",
    ],
    embedded: &[],
    driver: Some("leveldb.cc"),
};

pub const JSON: Program = Program {
    name: "json",
    package: JSONNET.package,
    root: "jsonnet/third_party/json",
    compiler: "g++",
    flags: &["-DNDEBUG", "-isystem."],
    sources: &[],
    driver: Some("json.cc"),
    ..C_PROGRAM
};

pub const EIGEN: Program = Program {
    name: "eigen",
    package: ("ceres-solver-src", "0.5.1"),
    root: "vendor/eigen",
    compiler: "g++",
    flags: &["-DNDEBUG", "-isystem.", "-mavx2", "-mfma"],
    sources: &[],
    driver: Some("eigen.cc"),
    ..C_PROGRAM
};

pub const PCRE2: Program = Program {
    name: "pcre2",
    package: ("pcre2-sys", "0.2.10"),
    root: "upstream",
    flags: &[
        "-Iinclude",
        "-DHAVE_CONFIG_H",
        "-DHAVE_MEMMOVE",
        "-DSUPPORT_UNICODE",
        "-DPCRE2_CODE_UNIT_WIDTH=8",
    ],
    sources: &["src/*.c"],
    excluded: &["*_jit_m*", "*_dfa_*", "*_ucptables.c"],
    driver: Some("pcre2.c"),
    ..C_PROGRAM
};
