// Rust programs: unwinding panics, trait objects, threads, and bugs in unsafe code.
//@ build: rustc -Copt-level=0
//@ build: rustc -Copt-level=3 stripped
//@ build: rustc -Copt-level=2 no-pie
//@ bug unchecked_index drop_while_unwinding trait_object scoped_thread: heap-buffer-overflow READ
//@ bug dangling_after_push: heap-use-after-free READ "freed by"
//@ bug box_dropped_twice: double-free
//@ ok: collections

use std::collections::{BTreeMap, HashMap};
use std::hint::black_box;
use std::{env, panic, thread};

/// Reads a block's last byte or, as the bug, the next.
#[inline(always)]
fn plant(bug: bool) -> u8 {
    let bytes = black_box(vec![7u8; 24]);
    // SAFETY: in bounds, except as the bug.
    unsafe { bytes.as_ptr().add(23 + usize::from(bug)).read_volatile() }
}

fn unchecked_index(bug: bool) {
    println!("{}", plant(bug));
}

fn drop_while_unwinding(bug: bool) {
    struct Planted(bool);
    impl Drop for Planted {
        fn drop(&mut self) {
            println!("{}", plant(self.0));
        }
    }
    panic::set_hook(Box::new(|_| println!("panicking")));
    let result = panic::catch_unwind(|| {
        let _planted = Planted(bug);
        assert!(black_box(false));
    });
    println!("{}", result.is_err());
}

fn trait_object(bug: bool) {
    let action: Box<dyn Fn() -> u8> = Box::new(move || plant(bug));
    println!("{}", black_box(action)());
}

fn scoped_thread(bug: bool) {
    thread::scope(|scope| println!("{:?}", scope.spawn(|| plant(bug)).join()));
}

fn dangling_after_push(bug: bool) {
    let mut values = vec![1u64; 4];
    let old = black_box(values.as_ptr());
    values.extend(0..1000);
    let first = if bug { old } else { values.as_ptr() };
    // SAFETY: live, except as the bug.
    println!("{}", unsafe { first.read_volatile() });
}

fn box_dropped_twice(bug: bool) {
    let raw = Box::into_raw(Box::new([1u8; 40]));
    for _ in 0..=usize::from(bug) {
        // SAFETY: taken back once, except as the bug.
        drop(unsafe { Box::from_raw(black_box(raw)) });
    }
}

fn collections(_: bool) {
    let mut counts = HashMap::new();
    for number in 0..100_000u64 {
        *counts
            .entry((number * number % 5003).to_string())
            .or_insert(0) += 1;
    }
    let sorted: BTreeMap<_, _> = counts.into_iter().collect();
    println!("{} {:?}", sorted.len(), sorted.last_key_value());
}

fn main() {
    let scenarios: [(&str, fn(bool)); 7] = [
        ("unchecked_index", unchecked_index),
        ("drop_while_unwinding", drop_while_unwinding),
        ("trait_object", trait_object),
        ("scoped_thread", scoped_thread),
        ("dangling_after_push", dangling_after_push),
        ("box_dropped_twice", box_dropped_twice),
        ("collections", collections),
    ];
    let arguments: Vec<_> = env::args().skip(1).collect();
    for (name, run) in scenarios {
        if arguments.is_empty() {
            println!("{name}");
        } else if arguments[0] == name {
            run(arguments[1] == "bug");
            println!("finished");
        }
    }
}
