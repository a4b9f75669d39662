//! Tells the linker what the shared library needs.

use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-env-changed=SDKROOT");
    if env::var_os("CARGO_FEATURE_SHARED").is_none() {
        return;
    }
    if env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "macos") {
        // It would otherwise be the path in the build folder.
        println!("cargo::rustc-link-arg=-install_name");
        println!("cargo::rustc-link-arg=@rpath/libweavec-rt.dylib");
        env::var_os("SDKROOT").inspect(|folder| offer_lone_stub(Path::new(folder)));
    } else {
        // Blocks, handlers and thread records outlive any one image that depends on the runtime.
        println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    }
}

/// Zig has only libSystem's stub, where Apple's SDK also has it under the names that Rust asks for.
fn offer_lone_stub(folder: &Path) {
    let stub = folder.join("libSystem.tbd");
    if stub.is_file() {
        let build_dir = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets OUT_DIR"));
        for name in ["System", "c", "m", "iconv"] {
            fs::copy(&stub, build_dir.join(format!("lib{name}.tbd"))).expect("the stub is copied");
        }
        println!("cargo::rustc-link-search={}", build_dir.display());
    }
}
