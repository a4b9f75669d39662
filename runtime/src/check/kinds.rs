//! The kinds of entry point, and what each does when its quick test fails.

use core::ops::Range;

use super::{Access, repair};
use crate::trace::Caller;
use crate::{report, stack};

// The bits of an entry point's kind.
pub const STORE: u32 = 1;
pub const FROM_STUB: u32 = 2;
pub const MAY_OVER_READ: u32 = 4;

/// Exports every entry point, from the assembly of one that tests an access and of one that tests
/// a range, each with any operands of its own. `test_over_read` and `save_and_judge` are in scope.
macro_rules! define_entries {
    (access: $access:tt, range: $range:tt) => {
        define_entries! {
            @sizes $access, kinds::MAY_OVER_READ;
            __weavec_load1 1 __weavec_load2 2 __weavec_load4 4 __weavec_load8 8
            __weavec_load16 16 __weavec_load32 32 __weavec_load64 64
        }
        define_entries! {
            @sizes $access, kinds::STORE;
            __weavec_store1 1 __weavec_store2 2 __weavec_store4 4 __weavec_store8 8
            __weavec_store16 16 __weavec_store32 32 __weavec_store64 64
        }
        define_entries! {
            @sizes $access, 0;
            __weavec_update4 4 __weavec_update8 8 __weavec_update16 16 __weavec_update32 32
            __weavec_update64 64
        }
        define_entries!(@one __weavec_load_range $range, 0;);
        define_entries!(@one __weavec_store_range $range, kinds::STORE;);
    };
    (@sizes $code:tt, $kind:expr; $($name:ident $size:literal)*) => {$(
        define_entries! {
            @one $name $code, $kind | kinds::FROM_STUB;
            size = const $size,
            may_over_read = const ($kind == kinds::MAY_OVER_READ && $size >= super::WORD_LOAD) as u8,
            over_read = sym test_over_read,
        }
    )*};
    (@one $name:ident [$($line:expr),*; $($own:tt)*], $kind:expr; $($operands:tt)*) => {
        #[unsafe(no_mangle)]
        #[unsafe(naked)]
        unsafe extern "C" fn $name() {
            core::arch::naked_asm!(
                $($line,)*
                kind = const $kind,
                view = sym $crate::shadow::VIEW,
                test_stack = sym $crate::stack::machine::test_access,
                judge = sym save_and_judge,
                $($operands)*
                $($own)*
            )
        }
    };
}
pub(super) use define_entries;

/// Reports the access if it is an error. If it may go on, this gives the bytes that then need their
/// poison back.
#[inline(always)]
pub fn judge(
    address: usize,
    size: usize,
    kind: u32,
    caller: Caller,
    return_address: &usize,
    registers: &[usize],
) -> Option<Range<usize>> {
    let (store, may_over_read) = (kind & STORE != 0, kind & MAY_OVER_READ != 0);
    let access = Access {
        address,
        size,
        store,
    };
    // An update is reported as a read, but a store follows.
    let writes = !may_over_read && (store || kind & FROM_STUB != 0);
    let end = address.saturating_add(size);
    let Some(bad) = access.first_bad(may_over_read) else {
        let check = stack::Check {
            access,
            may_over_read,
            is_range: kind & FROM_STUB == 0,
            caller,
            return_address,
            registers,
        };
        let bad = check.first_bad()?;
        let verdict = report::bad_access(access, bad, &caller);
        return (writes && verdict.deserves_repair()).then(|| repair::poison_run(bad..end));
    };
    let verdict = report::bad_access(access, bad, &caller);
    let bytes = writes.then_some(bad..end)?;
    report::expect_damage(bytes.clone());
    verdict.deserves_repair().then_some(bytes)
}
