//! Writes the cases as a C program and its library.
//!
//! Each case is a function of the indices that it is to touch, so a bug and its twin share their
//! code. `prog N FIRST END` runs one case, and `prog` runs every twin.

use crate::case::{Case, Element, Route, Side, Storage, Verb};

const PRELUDE: &str = r#"
#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NOINLINE __attribute__((noinline))
struct point { int x, y, z; };
extern char *input, *output;
long digest(const void *bytes, size_t size);
void note(int *counter, char *label, size_t size);
"#;

const SUPPORT: &str = r#"
char *input, *output;

long digest(const void *bytes, size_t size) {
    unsigned long sum = 0;
    for (size_t i = 0; i < size; i++) sum = sum * 31 + ((const unsigned char *)bytes)[i];
    return sum % 1000003;
}

void note(int *counter, char *label, size_t size) { *counter += snprintf(label, size, "n%d", *counter); }
"#;

const MAIN: &str = r#"
int main(int argc, char **argv) {
    input = memset(calloc(4096, 1), 'a', 4095);
    output = calloc(4096, 1);
    if (argc == 4) printf("%ld\n", cases[atoi(argv[1])].run(atoi(argv[2]), atoi(argv[3])));
    for (size_t i = 0; argc == 1 && i < sizeof cases / sizeof *cases; i++)
        printf("%zu %ld\n", i, cases[i].run(0, cases[i].length));
    return 0;
}
"#;

pub struct Sources {
    pub program: String,
    pub library: String,
}

pub fn write(cases: &[Case]) -> Sources {
    let (mut program, mut library) = (PRELUDE.to_owned(), [PRELUDE, SUPPORT].concat());
    let mut table = String::new();
    for case in cases {
        let Case { number, length, .. } = case;
        match case.storage {
            Storage::Library if case.is_private => {
                library += &(globals(case, "") + &function(case));
                program += &format!("long case_{number}(int first, int end);\n");
            }
            Storage::Library => {
                library += &globals(case, "");
                program += &(globals(case, "extern ") + &function(case));
            }
            Storage::Global => {
                let linkage = if case.is_private { "static " } else { "" };
                program += &(globals(case, linkage) + &function(case));
            }
            Storage::Local | Storage::Alloca => program += &function(case),
        }
        table += &format!("    {{case_{number}, {length}}},\n");
    }
    program += &format!(
        "static struct {{ long (*run)(int, int); int length; }} cases[] = {{\n{table}}};\n{MAIN}"
    );
    Sources { program, library }
}

fn globals(case: &Case, linkage: &str) -> String {
    let value = match case.element {
        _ if !case.is_variant || linkage == "extern " => "",
        Element::Point => " = {{1, 2, 3}}",
        _ => " = {1}",
    };
    let Case { number, length, .. } = case;
    let array = format!(
        "{linkage}{} items_{number}[{length}]{value};\n",
        case.element.name()
    );
    match case.has_neighbours {
        true => {
            format!("{linkage}int counter_{number};\n{array}{linkage}char label_{number}[12];\n")
        }
        false => array,
    }
}

fn locals(case: &Case) -> String {
    let (element, length) = (case.element.name(), case.length);
    // The size of an `alloca` comes from the input, or it would be compiled as an array.
    let count = format!("size_t count = strnlen(input, {length});\n    ");
    let array = match case.storage {
        Storage::Alloca if case.is_variant => format!("{count}{element} items[count];"),
        Storage::Alloca => format!("{count}{element} *items = alloca(count * sizeof *items);"),
        _ => format!("{element} items[{length}];"),
    };
    match case.has_neighbours {
        true => format!("    int counter = 0;\n    {array}\n    char label[12];\n"),
        false => format!("    {array}\n"),
    }
}

fn function(case: &Case) -> String {
    let Case { number, length, .. } = case;
    let (suffix, mut body) = match case.storage {
        Storage::Local | Storage::Alloca => (String::new(), locals(case)),
        Storage::Global | Storage::Library => (format!("_{number}"), String::new()),
    };
    let items = format!("items{suffix}");
    let mut helper = String::new();
    body += "    long total = end - first;\n";
    if case.has_neighbours {
        body += &format!("    note(&counter{suffix}, label{suffix}, sizeof label{suffix});\n");
    }
    body += &format!(
        "    for (int i = 0; i < {length}; i++) {}\n",
        touch(case, Verb::Write, &items, "i")
    );
    let work = match (case.route, case.side) {
        (Route::Loop, _) => each(case, &items),
        (Route::Index, Side::Over) => touch(case, case.verb, &items, "end - 1"),
        (Route::Index, Side::Under) => touch(case, case.verb, &items, "first"),
        (Route::Call, _) => library_call(case, &format!("{items} + first")),
        (Route::Callee, _) => {
            helper = format!(
                "static NOINLINE long visit_{number}({} *items, int first, int end) {{\n    \
                 long total = 1;\n    {}\n    return total;\n}}\n",
                case.element.name(),
                each(case, "items"),
            );
            format!("total += visit_{number}({items}, first, end);")
        }
    };
    body += &format!("    {work}\n");
    if case.has_neighbours {
        body += &format!("    total += counter{suffix} + strlen(label{suffix});\n");
    }
    body += &format!("    return total + digest({items}, {length} * sizeof *{items});\n");
    format!("{helper}long case_{number}(int first, int end) {{\n{body}}}\n\n")
}

/// A loop that comes to the bad elements last.
fn each(case: &Case, items: &str) -> String {
    let head = match case.side {
        Side::Over => "for (int i = 0; i < end; i++)",
        Side::Under => "for (int i = end - 1; i >= first; i--)",
    };
    format!("{head} {}", touch(case, case.verb, items, "i"))
}

fn touch(case: &Case, verb: Verb, items: &str, index: &str) -> String {
    match (verb, case.element) {
        (Verb::Read, Element::Point) => format!("total += {items}[{index}].y;"),
        (Verb::Read, _) => format!("total += {items}[{index}];"),
        (Verb::Write, Element::Point) => {
            format!("{items}[{index}] = (struct point){{{index}, total, 7}};")
        }
        (Verb::Write, _) => format!("{items}[{index}] = total + {index};"),
    }
}

fn library_call(case: &Case, start: &str) -> String {
    let templates: &[&str] = match (case.verb, case.element) {
        (Verb::Write, Element::Char) => &[
            "strcpy(START, input + 4096 - SIZE);",
            "strncpy(START, input, SIZE);",
            "total += snprintf(START, SIZE, \"%s\", input);",
        ],
        (Verb::Write, _) => &[
            "memcpy(START, input, SIZE);",
            "memmove(START, input, SIZE);",
            "memset(START, 0, SIZE);",
        ],
        (Verb::Read, _) => &[
            "memcpy(output, START, SIZE);",
            "memmove(output, START, SIZE);",
            "total += memcmp(START, input, SIZE) == 0;",
        ],
    };
    let size = format!("(end - first) * sizeof({})", case.element.name());
    (templates[case.choice % templates.len()].replace("START", start)).replace("SIZE", &size)
}
