use super::{parse, rename};
use crate::{Access, Address, Frame, Leak, Report, deduplicate};

/// As version 0.1.0 writes it.
const OURS: &str = "\
==41==ERROR: WeaveC: heap-use-after-free on address 0x680c1e600024 at pc 0x5174 bp 0x7db0 sp 0x7da0
READ of size 4 at 0x680c1e600024 thread T2
    #0 0x5174 in ns::at(int, char const*) const /my src/a.h:6:18 (/opt/a (x86)/libc++.so+0x1174)
    #1 0x5174 in main src/a.c:9 (/opt/a (x86)/libc++.so+0x1174)
    #2 0x6200 in operator()(int) (/bin/prog+0x2200)
    #3 0x6300 (/bin/prog+0x2300)
    #4 0x10 (<unknown module>)

0x680c1e600024 is located 4 bytes inside of 16-byte region [0x680c1e600020,0x680c1e600030)
freed by thread T0 here:
    #0 0x7d46 in free (/bin/libweavec-rt-0.1.0-51128531.so+0x98d46)

previously allocated by thread T1 here:
    <empty stack>

To suppress this, add to the WEAVEC_RT_SUPPRESSIONS file:
    heap-use-after-free function:main

SUMMARY: WeaveC: heap-use-after-free /my src/a.h:6:18 in ns::at(int, char const*) const
";

const ASAN: &str = "\
=================================================================
==7==ERROR: AddressSanitizer: attempting double-free on 0x602000000010 in thread T0:
    #0 0x7f01 in __interceptor_free ../../../../src/libsanitizer/asan/asan_malloc_linux.cpp:52
    #1 0x5501 in main /src/a.c:4
    #2 0x5502 in _start (/bin/a+0x10a0) (BuildId: e000c946)

SUMMARY: AddressSanitizer: double-free ../../../../src/libsanitizer/asan/asan_malloc_linux.cpp:52 in __interceptor_free
==8==ERROR: LeakSanitizer: detected memory leaks

Direct leak of 24 byte(s) in 1 object(s) allocated from:
    #0 0x5503 in malloc (/bin/a+0xa314e)
    #1 0x5504 in list /src/a.c:5:84

Indirect leak of 96 byte(s) in 4 object(s) allocated from:
    #0 0x5503 in malloc (/bin/a+0xa314e)
    #1 0x5504 in list /src/a.c:5:84

SUMMARY: AddressSanitizer: 120 byte(s) leaked in 5 allocation(s).
";

fn only(log: &str) -> Report {
    let [report] = crate::parse(log).unwrap().try_into().unwrap();
    report
}

#[test]
fn a_report_is_read_whole() {
    let report = only(OURS);
    assert_eq!(report.to_string(), OURS);
    let (write, size) = (false, Some(4));
    assert_eq!(report.access, Some(Access { write, size }));
    assert_eq!(report.thread, Some(2));
    let site = report.site().unwrap();
    assert_eq!(
        site.function.as_deref(),
        Some("ns::at(int, char const*) const")
    );
    assert_eq!(site.source.as_ref().unwrap().file, "/my src/a.h");
    assert_eq!(site.module.as_deref(), Some("/opt/a (x86)/libc++.so"));
    assert_eq!((site.offset, site.inlined), (Some(Address(0x1174)), true));
    assert_eq!(report.stack[2].function.as_deref(), Some("operator()(int)"));
    assert_eq!(only(&crate::json::line(&report)), report);
}

#[test]
fn a_log_may_be_saved_in_any_way() {
    let each_line = |form: fn(&str) -> String| String::from_iter(OURS.lines().map(form));
    for log in [
        format!("\u{FEFF}{}", OURS.replace('\n', " \r\n")),
        format!("{{\"own\": 1}}\nan unfinished line of the program's{OURS}"),
        each_line(|line| format!("2025-01-02T10:00:00.1234567Z {line}\n")),
        each_line(|line| format!("[12.5] web-1 | {line}\n")),
        each_line(|line| format!("{}\n", line.trim())),
    ] {
        assert_eq!(only(&log), only(OURS), "{log}");
    }
}

#[test]
fn a_report_that_is_cut_anywhere_keeps_its_kind() {
    let start = OURS.find(" on address").unwrap();
    for end in (start..OURS.len()).step_by(3) {
        assert_eq!(only(&OURS[..end]).kind, "heap-use-after-free", "{end}");
    }
}

#[test]
fn naming_changes_only_nameless_frames_and_their_numbers() {
    let mut report = only(OURS);
    let named = |function: &str, inlined| Frame {
        function: Some(function.into()),
        inlined,
        ..report.stack[3].clone()
    };
    let calls = [named("inner", true), named("outer", false)];
    report.stack.splice(3..4, calls);
    let untidy = |text: &str| {
        let text = text.replace("freed by", "another thread's line\nfreed by");
        Vec::from_iter(text.lines().map(|line| format!("12:00 {line}")))
    };
    assert_eq!(rename(&untidy(OURS), &report), untidy(&report.to_string()));
}

#[test]
fn asan_reports_are_blamed_on_the_program() {
    let reports = parse(ASAN);
    let summaries = Vec::from_iter(reports.iter().map(|it| it.summary().to_string()));
    let leak = "memory-leak /src/a.c:5:84 in list";
    assert_eq!(summaries, ["double-free /src/a.c:4 in main", leak, leak]);
    assert_eq!(reports[0].stack[2].build_id.as_deref(), Some("e000c946"));
}

#[test]
fn repeats_are_counted_and_their_leaks_added_up() {
    let moved = OURS.replace("0x5174", "0x9174").replace("==41", "==42");
    let elsewhere = OURS.replace("+0x1174", "+0x1178");
    let distinct = deduplicate(parse(&[ASAN, OURS, ASAN, &moved, &elsewhere].concat()));
    assert_eq!(
        Vec::from_iter(distinct.iter().map(|it| it.count)),
        [2, 2, 2, 2, 1]
    );
    let (direct, bytes, blocks) = (false, 192, 8);
    assert_eq!(
        distinct[2].leak,
        Some(Leak {
            direct,
            bytes,
            blocks
        })
    );
    assert!(
        distinct[2]
            .to_string()
            .contains("192 byte(s) in 8 object(s)")
    );
}
