//! What each guarded function touches.
//!
//! A row starts with `plain`, with `parked` for a call that may block, or with the name of a
//! shortcut in [`super::fast`]. The functions that a system has alone are in its `own` part.

use super::Guard;

macro_rules! guards {
    ($($how:ident $($name:ident),+: $uses:tt;)*) => {
        #[allow(unused_imports, reason = "each part of the table uses some of the words")]
        use $crate::{
            guards::{Guard, text::Unit::*, uses::{Case::*, Stop::*, Len::{self, *}, Use::*, Values::*}},
            report::Kind::*,
        };

        $($(
            #[allow(non_upper_case_globals, reason = "named after its function")]
            pub(in $crate::guards) static $name: Guard = Guard {
                next: $crate::next::Symbol::new(concat!(stringify!($name), "\0"), guards!(@version $name)),
                in_libc: core::sync::atomic::AtomicUsize::new(0),
                uses: &$uses,
                #[cfg(target_os = "linux")]
                parks: guards!(@parks $how),
            };
        )+)*
        pub(super) static ALL: &[&Guard] = &[$($(&$name,)+)*];

        mod exports {
            $($(guards!(@export $how $name);)+)*
            #[cfg(target_os = "macos")]
            $crate::exports::gates::interpose!($($($name = $name,)+)*);
        }
    };
    (@version realpath) => { $crate::guards::binding::REALPATH_VERSION };
    (@version $name:ident) => { None };
    (@parks parked) => { true };
    (@parks $how:ident) => { false };
    (@export plain $name:ident) => { $crate::guards::machine::export!($name, super::$name); };
    (@export parked $name:ident) => { guards!(@export plain $name); };
    (@export $fast:ident $name:ident) => {
        $crate::guards::machine::export!($name, super::$name, $crate::guards::fast::$fast);
    };
}

#[cfg_attr(target_os = "linux", path = "glibc.rs")]
#[cfg_attr(target_os = "macos", path = "darwin.rs")]
pub mod own;
pub mod stdio;
pub mod strings;
mod system;

pub(super) fn all() -> impl Iterator<Item = &'static Guard> {
    [strings::ALL, stdio::ALL, system::ALL, own::ALL]
        .into_iter()
        .flatten()
        .copied()
}
