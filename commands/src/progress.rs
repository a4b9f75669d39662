//! Shows progress on a terminal.

use std::io::{IsTerminal, stderr};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use weavec_rewrite::Progress;

/// Work that is done sooner shows nothing.
const INTERVAL: Duration = Duration::from_millis(200);

const TEMPLATE: &str = "guarding [{wide_bar}] {percent:>3}% of {total_bytes}, {elapsed}";

/// Shows a bar on standard error while `work` runs, and takes it away again.
pub fn shown_during<T>(progress: &Progress, work: impl FnOnce() -> T) -> T {
    if !stderr().is_terminal() {
        return work();
    }
    thread::scope(|scope| {
        let (_running, has_ended) = mpsc::channel::<()>();
        scope.spawn(move || {
            let style = ProgressStyle::with_template(TEMPLATE).expect("the template is valid");
            let bar = ProgressBar::no_length().with_style(style.progress_chars("=> "));
            while has_ended.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                let (done, total) = progress.done_of_total();
                if total > 0 {
                    bar.set_length(total);
                    bar.set_position(done);
                }
            }
            bar.finish_and_clear();
        });
        work()
    })
}
