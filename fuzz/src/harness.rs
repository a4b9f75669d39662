//! What libFuzzer calls.

use std::fs;
use std::sync::LazyLock;

use fastrand::Rng;
pub use libfuzzer_sys;
use tempfile::TempDir;
use weavec_rewrite::{Job, Options};

use crate::Part;
use crate::seeds::Seeds;

/// The most that one of libFuzzer's mutations may change.
const WINDOW: usize = 256;

/// A fuzz target that changes this [`Part`] of its inputs.
#[macro_export]
macro_rules! target {
    ($part:ident) => {
        use $crate::harness::libfuzzer_sys::{fuzz_mutator, fuzz_target};

        fuzz_target!(|file: &[u8]| $crate::harness::guard(file));
        fuzz_mutator!(|buffer: &mut [u8], size: usize, most: usize, seed: u32| {
            let size = size.min(most);
            $crate::harness::mutate($crate::Part::$part, &mut buffer[..size], seed.into());
            size
        });
    };
}

static FOLDER: LazyLock<TempDir> = LazyLock::new(|| {
    assert!(
        Seeds::in_corpus().folder.is_dir(),
        "first run `cargo run -p weavec-fuzz --example corpus`"
    );
    // With one thread, the same input always takes the same path.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(1);
    pool.use_current_thread().build_global().unwrap();
    tempfile::tempdir().unwrap()
});

/// Takes `file` through all that the command does, down to the text that it prints.
pub fn guard(file: &[u8]) {
    let [input, output] = ["input", "output"].map(|name| FOLDER.path().join(name));
    fs::write(&input, file).unwrap();
    let options = Options {
        runtime: Some(Seeds::in_corpus().runtime_for(file)),
        ..Options::default()
    };
    let message = match Job::prepare(&input, &output, &options) {
        Ok(job) => job.outcome.to_string(),
        Err(error) => error.to_string(),
    };
    let is_text = !message.contains(|it: char| it.is_control() && it != '\n');
    assert!(is_text, "a control character in {message:?}");
}

/// Keeps the file's length, since moving its bytes would spoil every offset in it.
pub fn mutate(part: Part, file: &mut [u8], seed: u64) {
    let mut random = Rng::with_seed(seed);
    let region = random.choice(part.regions(file)).unwrap_or(0..file.len());
    if region.is_empty() || random.u8(..4) == 0 {
        return part.damage(file, random.u64(..));
    }
    let start = random.usize(region.clone()) & !7;
    let window = &mut file[start.max(region.start)..region.end.min(start + WINDOW)];
    libfuzzer_sys::fuzzer_mutate(window, window.len(), window.len());
}
