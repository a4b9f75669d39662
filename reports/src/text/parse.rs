//! Finds reports in a log: ours, and those of the compilers' sanitizers, whose layout is the same.
//!
//! A CI system may have put a time or a name before each line, which is taken to be as wide as
//! what precedes the report's first line.

use std::ops::Range;
use std::sync::LazyLock;

use regex_lite::{Captures, Regex};

use super::SUPPRESS;
use crate::{Access, Address, Event, Frame, Leak, Report, Source};

/// A report that was cut short must not take in the rest of a long log.
const MAX_LINES: usize = 10_000;
const MAX_HEADING: usize = 4;

macro_rules! patterns {
    ($($name:ident = $pattern:literal;)*) => {
        $(pub(super) static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("the pattern is valid"));)*
    };
}

patterns! {
    START = r"==(\d+)==\s*ERROR: (WeaveC|AddressSanitizer|LeakSanitizer): ((\S+).*)";
    ADDRESS = r" on (?:address |unknown address )?(0x[0-9a-f]+)";
    ACCESS = r"^(READ|WRITE) of (?:size (\d+)|unknown size)";
    DEED = r"^(READ|WRITE|RELEASE|JUMP|ACCESS|memory ranges|Direct leak|Indirect leak) ";
    THREAD = r"thread T(\d+)";
    LEAK = r"(Direct|Indirect) leak of (\d+) byte\(s\) in (\d+) object\(s\)";
    FRAME = r"(?:^|\s)#(\d+) (0x[0-9a-f]+)(.*?)(?: \(BuildId: ([0-9a-f]+)\))?$";
    MODULE = r"^(.*?) \((?:<unknown module>|(\.*/.*|[^\s()]+)\+(0x[0-9a-f]+))\)$";
    NUMBERED_SOURCE = r"^(?: in (.*?))? (/.*?|\S+?):(\d+)(?::(\d+))?$";
    BARE_SOURCE = r"^(?: in (.*?))?(?: (/.*|\S*[/.][\w+-]+))?$";
    EVENT = r"(freed|previously allocated|allocated) by thread T(\d+).* here:$";
    BUILD_ID = r"^([0-9a-f]{16,}) (.+)$";
    SUMMARY = r"SUMMARY: (\w+): (\S+)(.*)";
}

/// Every report in `log`. Other lines are ignored, and a report that was cut short is kept.
pub fn parse(log: &str) -> Vec<Report> {
    let found = parse_with_lines(log).into_iter();
    found.map(|(report, _)| report).collect()
}

/// Each report, with the numbers of its lines.
pub(crate) fn parse_with_lines(log: &str) -> Vec<(Report, Range<usize>)> {
    let mut found = Vec::new();
    let mut open: Option<Reader> = None;
    for (number, line) in log.lines().map(str::trim_end).enumerate() {
        if let Some(start) = line
            .contains("ERROR: ")
            .then(|| START.captures(line))
            .flatten()
        {
            found.extend(
                open.replace(Reader::new(&start, number))
                    .map(Reader::finish),
            );
        } else if let Some(reader) = &mut open {
            // LeakSanitizer lists all leaks under one heading.
            if reader.report.leak.is_some() && LEAK.is_match(line) {
                let next = reader.next_leak(number);
                found.push(std::mem::replace(reader, next).finish());
            }
            if reader.take(line, number) == Progress::Ended || reader.lines.len() > MAX_LINES {
                found.extend(open.take().map(Reader::finish));
            }
        }
    }
    found.extend(open.map(Reader::finish));
    found
}

#[derive(PartialEq)]
enum Progress {
    Open,
    Ended,
}

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Heading,
    Stack,
    Position,
    History,
    Suppression,
    Rest,
}

struct Reader {
    report: Report,
    part: Part,
    lines: Range<usize>,
    /// How many bytes precede the report's first line.
    indent: usize,
    summary: String,
}

impl Reader {
    fn new(start: &Captures<'_>, number: usize) -> Self {
        let kind = match &start[2] {
            "LeakSanitizer" => "memory-leak",
            _ => start[4].trim_end_matches(':'),
        };
        let mut reader = Self {
            report: Report::new(kind, start[1].parse().unwrap_or_default()),
            part: Part::Heading,
            lines: number..number + 1,
            indent: start.get(0).map_or(0, |all| all.start()),
            summary: String::new(),
        };
        reader.report.address = ADDRESS.captures(&start[3]).and_then(|it| address(&it, 1));
        reader.take_heading(&start[3]);
        reader
    }

    fn next_leak(&self, number: usize) -> Self {
        let mut report = Report::new(&self.report.kind, self.report.pid);
        report.heading.push(self.report.heading[0].clone());
        Self {
            report,
            part: Part::Heading,
            lines: number..number,
            indent: self.indent,
            summary: String::new(),
        }
    }

    fn take(&mut self, whole: &str, number: usize) -> Progress {
        self.lines.end = number + 1;
        // A program's unfinished line also precedes a heading, but not the line that follows.
        if self.report.heading.len() == 1 && DEED.is_match(whole) {
            self.indent = 0;
        }
        let line = whole.get(self.indent..).unwrap_or_default().trim_start();
        if let Some(summary) = SUMMARY.captures(whole) {
            // ASan's first line may begin `attempting double-free`.
            if self.report.leak.is_none() && &summary[1] != "WeaveC" {
                self.report.kind = summary[2].trim_end_matches(':').into();
            }
            self.summary = summary[3].trim().into();
            return Progress::Ended;
        } else if let Some(frame) = FRAME.captures(whole) {
            self.take_frame(parse_frame(&frame), &frame[1] == "0");
        } else if let Some(event) = EVENT.captures(whole) {
            self.part = Part::History;
            self.report.history.push(Event {
                action: event[1].into(),
                thread: event[2].parse().unwrap_or_default(),
                stack: Vec::new(),
            });
        } else if line == SUPPRESS {
            self.part = Part::Suppression;
        } else if let Some(module) = BUILD_ID.captures(line) {
            let past = self.report.history.iter_mut().map(|it| &mut it.stack);
            (past.chain([&mut self.report.stack]).flatten())
                .filter(|frame| frame.module.as_deref() == Some(&module[2]))
                .for_each(|frame| frame.build_id = Some(module[1].into()));
        } else {
            self.take_prose(line);
        }
        Progress::Open
    }

    fn take_prose(&mut self, line: &str) {
        match self.part {
            Part::Heading if line == "<empty stack>" => self.part = Part::Stack,
            Part::Heading if !line.is_empty() && self.report.heading.len() < MAX_HEADING => {
                self.take_heading(line)
            }
            Part::Stack if line.contains(" is ") => {
                self.part = Part::Position;
                self.report.position.push(line.into());
            }
            Part::Position if !line.is_empty() => self.report.position.push(line.into()),
            Part::Suppression => {
                self.part = Part::Rest;
                self.report.suppression = Some(line.into());
            }
            Part::Position | Part::History if line.is_empty() => self.part = Part::Rest,
            _ => {}
        }
    }

    fn take_heading(&mut self, line: &str) {
        let report = &mut self.report;
        report.heading.push(line.into());
        if let Some(thread) = THREAD.captures(line) {
            report.thread = thread[1].parse().ok();
        }
        if let Some(access) = ACCESS.captures(line) {
            report.access = Some(Access {
                write: &access[1] == "WRITE",
                size: number(&access, 2),
            });
        }
        if let Some(leak) = LEAK.captures(line) {
            report.leak = Some(Leak {
                direct: &leak[1] == "Direct",
                bytes: number(&leak, 2).unwrap_or_default(),
                blocks: number(&leak, 3).unwrap_or_default(),
            });
        }
    }

    fn take_frame(&mut self, frame: Frame, is_first: bool) {
        let stack = match (self.part, self.report.history.last_mut()) {
            (Part::Heading, _) => {
                self.part = Part::Stack;
                &mut self.report.stack
            }
            (Part::Stack, _) if !is_first => &mut self.report.stack,
            (Part::History, Some(event)) => &mut event.stack,
            _ => return,
        };
        // The text does not tell an inlined call from a function that calls itself, but by its name.
        if let Some(inner) = stack.last_mut().filter(|it| it.address == frame.address) {
            inner.inlined = (&inner.function, &inner.source) != (&frame.function, &frame.source);
        }
        stack.push(frame);
    }

    fn finish(self) -> (Report, Range<usize>) {
        let mut report = self.report;
        let mut frames = report.stack.iter();
        let named = (frames.clone())
            .position(|it| it.place().to_string() == self.summary && !is_sanitizer(it));
        let site = named.or_else(|| frames.position(|frame| !is_sanitizer(frame)));
        report.site = site.unwrap_or_default();
        (report, self.lines)
    }
}

/// Whether the frame is of a runtime's stand-in for a library function.
fn is_sanitizer(frame: &Frame) -> bool {
    let starts = |text: Option<&str>, prefixes: &[&str]| {
        text.is_some_and(|text| prefixes.iter().any(|it| text.starts_with(it)))
    };
    let function = frame.function.as_deref().unwrap_or_default();
    let file = frame.source.as_ref().map_or("", |source| &source.file);
    let stand_ins = [
        "__asan",
        "__interceptor_",
        "__sanitizer",
        "operator new",
        "operator delete",
    ];
    starts(
        frame.module_name(),
        &["libweavec-rt", "libasan.", "libclang_rt."],
    ) || ["/libsanitizer/", "/compiler-rt/"]
        .iter()
        .any(|it| file.contains(it))
        || (file.is_empty() && starts(Some(function), &stand_ins))
        || (file.is_empty() && ["malloc", "calloc", "realloc", "free"].contains(&function))
}

pub(super) fn parse_frame(line: &Captures<'_>) -> Frame {
    let text = |found: &Captures<'_>, group| found.get(group).map(|it| it.as_str().to_owned());
    let mut frame = Frame {
        address: address(line, 2).unwrap_or_default(),
        build_id: text(line, 4),
        ..Frame::default()
    };
    let module = MODULE.captures(&line[3]);
    if let Some(module) = &module {
        (frame.module, frame.offset) = (text(module, 2), address(module, 3));
    }
    let names = module
        .as_ref()
        .map_or(&line[3], |module| &module[1])
        .trim_end();
    if let Some(names) = (NUMBERED_SOURCE.captures(names)).or_else(|| BARE_SOURCE.captures(names)) {
        frame.function = text(&names, 1);
        frame.source = text(&names, 2).map(|file| Source {
            file,
            line: number(&names, 3),
            column: number(&names, 4),
        });
    }
    frame
}

fn number<T: std::str::FromStr>(found: &Captures<'_>, group: usize) -> Option<T> {
    found.get(group)?.as_str().parse().ok()
}

fn address(found: &Captures<'_>, group: usize) -> Option<Address> {
    found.get(group)?.as_str().to_owned().try_into().ok()
}
