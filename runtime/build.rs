fn main() {
    // Blocks, handlers and thread records outlive any one image that depends on the runtime.
    if std::env::var_os("CARGO_FEATURE_SHARED").is_some() {
        println!("cargo::rustc-link-arg=-Wl,-z,nodelete");
    }
}
