//! Shows the tests that do not apply to this machine, so that none is skipped silently.

use std::fmt::Display;

use libtest_mimic::{Completion, Trial};

pub fn not_applicable(name: impl Display, reason: &'static str) -> Trial {
    let ignored = move || {
        Ok(Completion::ignored_with(format!(
            "not applicable: {reason}"
        )))
    };
    Trial::ignorable_test(name.to_string(), ignored)
}
