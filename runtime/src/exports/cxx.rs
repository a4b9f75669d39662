//! Every C++ `operator new` and `operator delete`.
//!
//! A program may replace any of them. The others must then do as the standard says: each form
//! calls a simpler one, and the simplest use `malloc` and `free`. No family is checked then.

use core::ffi::{CStr, c_void};
use core::mem::transmute;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::malloc::{FREE, allocate_aligned, entered, release};
use crate::allocator::{self, Releaser};
use crate::heap::{Family, GRANULE};
use crate::next::Symbol;
use crate::os;
use crate::trace::{Caller, Entry, Origin};

const DELETE: Releaser = Releaser {
    family: Family::New,
    name: "operator delete",
};
const DELETE_ARRAY: Releaser = Releaser {
    family: Family::NewArray,
    name: "operator delete []",
};

/// On Darwin, images are bound to these only if none is replaced.
static OPERATORS: AtomicU8 = AtomicU8::new(if cfg!(target_os = "macos") {
    ALL_OURS
} else {
    UNKNOWN
});
const UNKNOWN: u8 = 0;
const ALL_OURS: u8 = 1;
#[cfg(target_os = "linux")]
const SOME_REPLACED: u8 = 2;

#[inline(always)]
fn known_ours() -> bool {
    OPERATORS.load(Relaxed) == ALL_OURS
}

#[inline(always)]
fn all_ours() -> bool {
    known_ours() || resolve()
}

/// A function of the C++ library, which a plugin may have loaded for itself alone.
fn in_cxx_library(symbol: &Symbol) -> Option<usize> {
    const LIBRARIES: &[&CStr] = match cfg!(target_os = "macos") {
        true => &[c"/usr/lib/libc++.1.dylib"],
        false => &[c"libstdc++.so.6", c"libc++.so.1"],
    };
    let in_library = |name: &CStr| {
        // SAFETY: it loads nothing. The handle stays open, which keeps the address valid.
        let handle = unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
        (!handle.is_null()).then(|| symbol.resolve_in(handle))?
    };
    (symbol
        .known()
        .or_else(|| symbol.resolve_in(libc::RTLD_NEXT)))
    .or_else(|| LIBRARIES.iter().copied().find_map(in_library))
}

/// Calls the new-handler until the allocation succeeds, or throws `std::bad_alloc`.
///
/// An exception passes through the runtime's frames, none of which has anything to drop.
#[cold]
#[inline(never)]
fn retry_or_throw(size: usize, alignment: usize, family: Family, caller: &Caller) -> *mut c_void {
    static GET_NEW_HANDLER: Symbol = Symbol::new("_ZSt15get_new_handlerv\0", None);
    static THROW_BAD_ALLOC: Symbol = Symbol::new("_ZSt17__throw_bad_allocv\0", None);
    type Action = extern "C" fn();
    loop {
        // SAFETY: these are the types of the two functions.
        let action = unsafe {
            in_cxx_library(&GET_NEW_HANDLER)
                .and_then(|get| transmute::<usize, extern "C" fn() -> Option<Action>>(get)())
                .or_else(|| {
                    Some(transmute::<usize, Action>(in_cxx_library(
                        &THROW_BAD_ALLOC,
                    )?))
                })
        };
        let Some(action) = action else {
            os::say(format_args!(
                "out of memory, with no C++ library to throw std::bad_alloc"
            ));
            os::die_by(libc::SIGABRT);
        };
        action();
        let block = allocate_aligned(size, alignment, family, caller);
        if !block.is_null() {
            return block;
        }
    }
}

#[inline(always)]
fn allocate(
    size: usize,
    alignment: Option<usize>,
    family: Family,
    origin: impl Origin,
) -> *mut c_void {
    match alignment {
        None => allocator::allocate(size, GRANULE, family, origin),
        Some(alignment) => allocate_aligned(size, alignment, family, &origin.caller()),
    }
}

/// A throwing `operator new`. `own` is its definition in use, and `simpler` that of the one that
/// the standard has it call.
#[inline(always)]
#[cfg_attr(
    target_os = "macos",
    expect(unused_variables, reason = "none is withdrawn")
)]
fn new(
    size: usize,
    alignment: Option<usize>,
    mut family: Family,
    (own, simpler): (&Symbol, Option<&Symbol>),
    entry: Entry,
) -> *mut c_void {
    if !all_ours() {
        // This call was on its way in when the runtime withdrew its operators.
        #[cfg(target_os = "linux")]
        if !crate::linking::is_exported(b"_Znwm") {
            return call(own, size, alignment);
        }
        if let Some(simpler) = simpler {
            return call(simpler, size, alignment);
        }
        family = Family::Malloc;
    }
    let block = allocate(size, alignment, family, entry);
    if block.is_null() {
        return retry_or_throw(size, alignment.unwrap_or(GRANULE), family, &entry.caller());
    }
    block
}

#[inline(always)]
fn delete(
    block: usize,
    alignment: Option<usize>,
    mut releaser: &Releaser,
    simpler: Option<&Symbol>,
    entry: Entry,
) {
    if !all_ours() {
        if let Some(simpler) = simpler {
            call(simpler, block, alignment);
            return;
        }
        releaser = &FREE;
    }
    release(block, releaser, entry);
}

/// Calls the definition of an operator that the program uses, with up to two arguments.
fn call(operator: &Symbol, first: usize, alignment: Option<usize>) -> *mut c_void {
    // SAFETY: an operator ignores an extra argument, and the result of a `delete` is not used.
    let operator = unsafe {
        transmute::<usize, extern "C" fn(usize, usize) -> *mut c_void>(operator.address())
    };
    operator(first, alignment.unwrap_or(0))
}

macro_rules! optional {
    () => {
        None
    };
    ($value:expr) => {
        Some($value)
    };
}

/// Each row is an operator's symbol, its parameters after the first, the one among them that is
/// an alignment, its family, and the simpler operator that it calls.
macro_rules! operators {
    (
        new { $($new:ident($($new_alignment:ident)?) $new_family:ident $(=> $new_simpler:ident)?;)* }
        nothrow { $($try:ident($($try_alignment:ident)?) $try_family:ident => $try_simpler:ident;)* }
        delete { $($delete:ident($($extra:ident),*) [$($alignment:ident)?] $releaser:ident $(=> $simpler:ident)?;)* }
    ) => {
        operators!(@symbols $($new)* $($try)* $($delete)*);
        entered! {$(
            fn $new(size $(, $new_alignment)?; entry) -> *mut c_void:
                match optional!($($new_alignment)?) as Option<usize> {
                    None if known_ours() => allocator::try_allocate(size, Family::$new_family, entry),
                    _ => None,
                },
                new(
                    size,
                    optional!($($new_alignment)?),
                    Family::$new_family,
                    (&in_use::$new, optional!($(&in_use::$new_simpler)?)),
                    entry,
                );
        )*}
        $(
            #[cfg_attr(target_os = "linux", unsafe(no_mangle))]
            extern "C" fn $try(size: usize, $($try_alignment: usize,)? tag: usize) -> *mut c_void {
                static STANDARD: Symbol = Symbol::new(concat!(stringify!($try), "\0"), None);
                let alignment = optional!($($try_alignment)?);
                if all_ours() {
                    let block = allocate(size, alignment, Family::$try_family, &Caller::here());
                    if !block.is_null() {
                        return block;
                    }
                }
                // The C++ library's own calls the throwing form, and can catch.
                match in_cxx_library(&STANDARD) {
                    Some(standard) => {
                        type Operator = extern "C" fn(usize, usize, usize) -> *mut c_void;
                        // SAFETY: the form without an alignment ignores the third argument.
                        let standard = unsafe { transmute::<usize, Operator>(standard) };
                        standard(size, alignment.unwrap_or(tag), tag)
                    }
                    None if known_ours() => core::ptr::null_mut(),
                    None => call(&in_use::$try_simpler, size, alignment),
                }
            }
        )*
        entered! {$(
            fn $delete(block $(, $extra)*; entry) -> ():
                if known_ours() { allocator::try_release(block, &$releaser, entry) } else { None },
                delete(
                    block,
                    optional!($($alignment)?),
                    &$releaser,
                    optional!($(&in_use::$simpler)?),
                    entry,
                );
        )*}
    };
    (@symbols $($name:ident)*) => {
        /// The first definition of each operator in the process.
        #[expect(non_upper_case_globals, reason = "named after their functions")]
        mod in_use {
            $(pub static $name: super::Symbol = super::Symbol::new(concat!(stringify!($name), "\0"), None);)*
        }
        #[cfg(target_os = "linux")]
        static ALL: &[&Symbol] = &[$(&in_use::$name),*];

        /// The name and address of each of the runtime's operators.
        #[cfg(target_os = "macos")]
        pub fn all() -> impl Iterator<Item = (&'static [u8], usize)> {
            [$((in_use::$name.name(), $name as *const () as usize)),*].into_iter()
        }
    };
}

/// Finds out whether all the operators in use are the runtime's.
#[cold]
pub fn resolve() -> bool {
    #[cfg(target_os = "linux")]
    if OPERATORS.load(Relaxed) == UNKNOWN {
        crate::linking::settle();
        let runtime = os::own_image();
        let is_ours = |symbol: &Symbol| {
            symbol
                .resolve_in(libc::RTLD_DEFAULT)
                .is_some_and(|at| runtime.contains(&at))
        };
        let replaced = ALL.iter().filter(|symbol| !is_ours(symbol)).count();
        OPERATORS.store(
            if replaced == 0 {
                ALL_OURS
            } else {
                SOME_REPLACED
            },
            Relaxed,
        );
    }
    known_ours()
}

operators! {
    new {
        _Znwm() New;
        _ZnwmSt11align_val_t(alignment) New;
        _Znam() NewArray => _Znwm;
        _ZnamSt11align_val_t(alignment) NewArray => _ZnwmSt11align_val_t;
    }
    nothrow {
        _ZnwmRKSt9nothrow_t() New => _Znwm;
        _ZnwmSt11align_val_tRKSt9nothrow_t(alignment) New => _ZnwmSt11align_val_t;
        _ZnamRKSt9nothrow_t() NewArray => _Znam;
        _ZnamSt11align_val_tRKSt9nothrow_t(alignment) NewArray => _ZnamSt11align_val_t;
    }
    delete {
        _ZdlPv() [] DELETE;
        _ZdlPvm(_size) [] DELETE => _ZdlPv;
        _ZdlPvRKSt9nothrow_t(_tag) [] DELETE => _ZdlPv;
        _ZdlPvSt11align_val_t(_alignment) [] DELETE;
        _ZdlPvmSt11align_val_t(_size, alignment) [alignment] DELETE => _ZdlPvSt11align_val_t;
        _ZdlPvSt11align_val_tRKSt9nothrow_t(alignment, _tag) [alignment] DELETE => _ZdlPvSt11align_val_t;
        _ZdaPv() [] DELETE_ARRAY => _ZdlPv;
        _ZdaPvm(_size) [] DELETE_ARRAY => _ZdaPv;
        _ZdaPvRKSt9nothrow_t(_tag) [] DELETE_ARRAY => _ZdaPv;
        _ZdaPvSt11align_val_t(alignment) [alignment] DELETE_ARRAY => _ZdlPvSt11align_val_t;
        _ZdaPvmSt11align_val_t(_size, alignment) [alignment] DELETE_ARRAY => _ZdaPvSt11align_val_t;
        _ZdaPvSt11align_val_tRKSt9nothrow_t(alignment, _tag) [alignment] DELETE_ARRAY => _ZdaPvSt11align_val_t;
    }
}
