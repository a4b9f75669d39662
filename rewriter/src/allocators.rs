//! Signs that a file hands out memory which the runtime does not see.

use memchr::memmem;

use crate::Format;
use crate::program::Segments;

const OWN_MALLOC: &str =
    "it defines its own malloc, whose blocks are checked only if each is one of libc's";
const OWN_NEW: &str =
    "it defines its own operator new, whose blocks are checked only if each is one of malloc's";

/// Text by which an allocator is known, and what to say of it.
const POOLS: [(&str, &str); 7] = [
    (
        "PYTHONMALLOC",
        "Python pools small objects; run with PYTHONMALLOC=malloc to check them",
    ),
    (
        "always-malloc\0",
        "GLib pools slices; run with G_SLICE=always-malloc to check them",
    ),
    (
        "USE_ZEND_ALLOC\0",
        "PHP pools its memory; run with USE_ZEND_ALLOC=0 to check it",
    ),
    (
        "<jemalloc>: ",
        "it holds a jemalloc, whose blocks are not checked",
    ),
    (
        "mimalloc: ",
        "it holds a mimalloc, whose blocks are not checked",
    ),
    (
        "TCMALLOC_RELEASE_RATE\0",
        "it holds a tcmalloc, whose blocks are not checked",
    ),
    (
        "GC_INITIAL_HEAP_SIZE\0",
        "it holds Boehm's collector, whose blocks are not checked",
    ),
];

/// One line for each. A library's own `malloc` is a matter for the process that loads it.
pub fn private_allocators(file: &dyn Format) -> Vec<&'static str> {
    let own = [("malloc", OWN_MALLOC), ("_Znwm", OWN_NEW)];
    let own = (own.into_iter()).filter(|(name, _)| file.is_executable() && file.exports(name));
    let pools = (POOLS.into_iter()).filter(|(text, _)| holds(file.segments(), text));
    own.chain(pools).map(|(_, note)| note).collect()
}

/// Whether it names a function of ASan's that poisons memory, as an import or for `dlsym`.
pub fn poisons_memory(segments: &Segments) -> bool {
    let names = [
        "__asan_poison_memory_region\0",
        "__sanitizer_annotate_contiguous_container\0",
        "__sanitizer_annotate_double_ended_contiguous_container\0",
    ];
    names.iter().any(|name| holds(segments, name))
}

fn holds(segments: &Segments, text: &str) -> bool {
    (segments.0.iter()).any(|it| memmem::find(it.bytes, text.as_bytes()).is_some())
}
