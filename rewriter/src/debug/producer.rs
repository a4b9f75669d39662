//! What a unit says of the compiler that made it.

use gimli::constants::*;

use super::Compiler;

/// Whether arrays start at zero and variables are passed by their own address.
pub fn is_like_c(language: DwLang) -> bool {
    let c = [
        DW_LANG_C,
        DW_LANG_C89,
        DW_LANG_C99,
        DW_LANG_C11,
        DW_LANG_C17,
    ];
    let others = [
        DW_LANG_C_plus_plus,
        DW_LANG_C_plus_plus_03,
        DW_LANG_C_plus_plus_11,
        DW_LANG_C_plus_plus_14,
        DW_LANG_C_plus_plus_17,
        DW_LANG_C_plus_plus_20,
        DW_LANG_ObjC,
        DW_LANG_ObjC_plus_plus,
    ];
    c.contains(&language) || others.contains(&language)
}

/// The compiler, unless the producer's text leaves open that it optimised the whole unit.
pub fn if_not_optimising(producer: &str) -> Option<Compiler> {
    let switches = || producer.split(' ').filter(|word| word.starts_with('-'));
    if (switches().rfind(|it| it.starts_with("-O"))).is_some_and(|level| level != "-O0") {
        return None;
    }
    if producer.starts_with("GNU C") {
        // If switches were recorded at all, the one that asked for this record is among them.
        let are_recorded = switches().any(|it| it.starts_with("-g"));
        return are_recorded.then_some(Compiler::Gcc);
    }
    (producer.contains("clang version")).then_some(Compiler::Clang)
}
