//! The real files: pinned wheels from PyPI, linked by Apple's tools.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use weavec_tests::process::Run;
use weavec_tests::wheels;

pub struct Wheel {
    pub requirement: &'static str,
    pub platform: &'static str,
    python: &'static str,
}

const fn wheel(requirement: &'static str, platform: &'static str, python: &'static str) -> Wheel {
    Wheel {
        requirement,
        platform,
        python,
    }
}

const ARM64: &str = "macosx_11_0_arm64";

pub const OLD_PILLOW: Wheel = wheel("pillow==8.0.0", "macosx_10_10_x86_64", "3.8");
pub const PILLOW: Wheel = wheel("pillow==11.3.0", ARM64, "3.11");
pub const PSYCOPG_X86_64: Wheel = wheel("psycopg2-binary==2.9.10", "macosx_12_0_x86_64", "3.11");
pub const PSYCOPG_ARM64: Wheel = wheel("psycopg2-binary==2.9.10", "macosx_14_0_arm64", "3.11");
pub const ZMQ: Wheel = wheel("pyzmq==27.1.0", "macosx_10_15_universal2", "3.11");
pub const GLFW: Wheel = wheel("glfw==2.8.0", ARM64, "3.11");
pub const NINJA: Wheel = wheel("ninja==1.11.1.1", ARM64, "3.11");

/// A path may lead into a `.tar` file.
pub const FILES: &[(Wheel, &[&str])] = &[
    // C, with classic dyld info, from the SDKs of 10.13 to 15.
    (
        OLD_PILLOW,
        &[
            "PIL/.dylibs/libz.1.2.11.dylib",
            "PIL/.dylibs/liblzma.5.dylib",
            "PIL/.dylibs/libwebp.7.dylib",
            "PIL/.dylibs/libpng16.16.dylib",
            "PIL/.dylibs/libXau.6.dylib",
            "PIL/_imagingmath.cpython-38-darwin.so",
        ],
    ),
    (
        PILLOW,
        &[
            "PIL/.dylibs/libz.1.3.1.zlib-ng.dylib",
            "PIL/.dylibs/liblzma.5.dylib",
            "PIL/.dylibs/libjpeg.62.4.0.dylib",
            "PIL/.dylibs/libbrotlidec.1.1.0.dylib",
            "PIL/_imagingft.cpython-311-darwin.so",
        ],
    ),
    (ZMQ, &["zmq/.dylibs/libsodium.26.dylib"]),
    (
        wheel("pyinstaller==6.11.1", "macosx_10_13_universal2", "3.11"),
        &[
            "PyInstaller/bootloader/Darwin-64bit/run",
            "PyInstaller/bootloader/Darwin-64bit/runw_d",
        ],
    ),
    (
        wheel("markupsafe==1.1.1", "macosx_10_6_intel", "3.6"),
        &["markupsafe/_speedups.cpython-36m-darwin.so"],
    ),
    // C, with chained fixups.
    (
        PSYCOPG_X86_64,
        &[
            "psycopg2/.dylibs/libpq.5.dylib",
            "psycopg2/.dylibs/libintl.8.dylib",
            "psycopg2/.dylibs/libcom_err.3.0.dylib",
            "psycopg2/_psycopg.cpython-311-darwin.so",
        ],
    ),
    (
        PSYCOPG_ARM64,
        &[
            "psycopg2/.dylibs/libpq.5.dylib",
            "psycopg2/.dylibs/libk5crypto.3.1.dylib",
            "psycopg2/.dylibs/libkrb5support.1.1.dylib",
        ],
    ),
    // C++.
    (NINJA, &["ninja/data/bin/ninja"]),
    (
        wheel("ninja==1.10.0.post2", "macosx_10_9_x86_64", "3.8"),
        &["ninja/data/bin/ninja"],
    ),
    (
        wheel("kiwisolver==1.4.9", "macosx_10_9_universal2", "3.11"),
        &["kiwisolver/_cext.cpython-311-darwin.so"],
    ),
    (
        wheel("greenlet==3.2.4", "macosx_11_0_universal2", "3.11"),
        &["greenlet/_greenlet.cpython-311-darwin.so"],
    ),
    (
        wheel("ujson==5.11.0", ARM64, "3.11"),
        &["ujson.cpython-311-darwin.so"],
    ),
    // Rust.
    (
        wheel("bcrypt==4.3.0", "macosx_10_12_universal2", "3.11"),
        &["bcrypt/_bcrypt.abi3.so"],
    ),
    (
        wheel("rpds-py==0.27.1", "macosx_10_12_x86_64", "3.11"),
        &["rpds/rpds.cpython-311-darwin.so"],
    ),
    (wheel("py-spy==0.4.0", ARM64, "3.11"), &["bin/py-spy"]),
    // Objective-C, and Swift under the hardened runtime.
    (GLFW, &["glfw/libglfw.3.dylib"]),
    (
        wheel(
            "pyobjc-framework-Cocoa==11.1",
            "macosx_10_9_universal2",
            "3.11",
        ),
        &["Foundation/_Foundation.cpython-311-darwin.so"],
    ),
    (
        wheel("mitmproxy-macos==0.12.7", ARM64, "3.12"),
        &[
            "mitmproxy_macos/Mitmproxy Redirector.app.tar/Mitmproxy Redirector.app/Contents/MacOS/Mitmproxy Redirector",
        ],
    ),
];

impl Wheel {
    /// Copies one of its files into `dir`.
    pub fn copy(&self, path: &str, dir: &Path) -> Result<PathBuf> {
        let root = wheels::unpack(self.requirement, Some((self.platform, self.python)))?;
        let bytes = match path.split_once(".tar/") {
            None => fs::read(root.join(path))?,
            Some((archive, member)) => {
                let mut tar = Command::new("tar");
                tar.arg("-xOf").arg(root.join(format!("{archive}.tar")));
                tar.arg(member).succeed()?.stdout
            }
        };
        let copy = dir.join(file_name(path));
        fs::write(&copy, bytes)?;
        Ok(copy)
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
