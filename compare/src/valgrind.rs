//! Reads Memcheck's XML into reports, under the names that the other tools give each kind of error.

use anyhow::Result;
use roxmltree::{Document, Node};
use weavec_reports::{Access, Address, Event, Frame, Leak, Report, Source};

use crate::text::printable_lines;

pub const UNINITIALISED: &str = "uninitialised-value";
/// An access of which Memcheck knows only that it is bad.
pub const INVALID_ACCESS: &str = "invalid-access";

/// Each error is read alone, since the document of a process that was killed has no end.
pub fn parse(xml: &str) -> Result<Vec<Report>> {
    // Names are copied into it with their control characters, which XML forbids.
    let xml = printable_lines(xml);
    let pid = elements(&xml, "pid").next();
    let pid = pid.and_then(|pid| pid.trim_matches(|it: char| !it.is_numeric()).parse().ok());
    let mut reports = Vec::new();
    for element in elements(&xml, "error").chain(elements(&xml, "fatal_signal")) {
        let document = Document::parse(element)?;
        reports.extend(report(document.root_element(), pid.unwrap_or_default()));
    }
    Ok(reports)
}

/// The text of each complete element of this name, with its tags.
fn elements<'a>(xml: &'a str, name: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let (start, end) = (format!("<{name}>"), format!("</{name}>"));
    let mut rest = xml;
    std::iter::from_fn(move || {
        let element = &rest[rest.find(&start)?..];
        let (element, after) = element.split_at(element.find(&end)? + end.len());
        rest = after;
        Some(element)
    })
}

fn report(error: Node, pid: u32) -> Option<Report> {
    let detailed = child(error, "xwhat");
    let what = text(error, "what").or(text(error, "signame"));
    let what = what.or_else(|| text(detailed?, "text"))?;
    let position = text(error, "auxwhat").unwrap_or_default();
    let own_kind = text(error, "kind").unwrap_or(what);
    let mut report = Report::new(kind(own_kind, what, position)?, pid);
    report.heading.push(what.into());
    report
        .position
        .extend(text(error, "auxwhat").map(String::from));
    report.thread = number(error, "tid").map(|tid: u32| tid.saturating_sub(1));
    report.address = position.split(' ').nth(1).and_then(address);
    if let Some((action, size)) = what.split_once(" of size ") {
        report.access = action.starts_with("Invalid").then(|| Access {
            write: action.ends_with("write"),
            size: size.parse().ok(),
        });
    }
    report.leak = detailed.and_then(|leak| {
        Some(Leak {
            direct: own_kind != "Leak_IndirectlyLost",
            bytes: number(leak, "leakedbytes")?,
            blocks: number(leak, "leakedblocks")?,
        })
    });

    let stacks = error.children().filter(|node| node.has_tag_name("stack"));
    let mut stacks = stacks.map(|stack| Vec::from_iter(stack.children().filter_map(frame)));
    report.stack = stacks.next().unwrap_or_default();
    let is_own = |frame: &Frame| {
        frame
            .module_name()
            .is_some_and(|it| it.starts_with("vgpreload"))
    };
    report.site = (report.stack.iter().position(|frame| !is_own(frame))).unwrap_or_default();
    let actions: &[&str] = match position.ends_with(" free'd") {
        true => &["freed", "previously allocated"],
        false => &["allocated"],
    };
    // Memcheck does not say which thread did these.
    let thread = report.thread.unwrap_or_default();
    report.history = Vec::from_iter(actions.iter().zip(stacks).map(|(&action, stack)| Event {
        action: action.into(),
        thread,
        stack,
    }));
    Some(report)
}

/// `None` for a fatal signal that is no memory error.
fn kind<'a>(own_kind: &'a str, what: &str, position: &str) -> Option<&'a str> {
    let is_freed = position.contains("a block of size") && position.ends_with(" free'd");
    Some(match own_kind {
        "UninitCondition" | "UninitValue" => UNINITIALISED,
        "SyscallParam" if what.contains("uninitialised") => UNINITIALISED,
        "InvalidRead" | "InvalidWrite" | "SyscallParam" => match position {
            _ if is_freed && position.contains(" inside ") => "heap-use-after-free",
            _ if position.contains(" block of size ") => "heap-buffer-overflow",
            _ => INVALID_ACCESS,
        },
        "InvalidJump" => INVALID_ACCESS,
        "InvalidFree" if is_freed && position.contains(" is 0 bytes inside ") => "double-free",
        "InvalidFree" => "invalid-free",
        "MismatchedFree" => "alloc-dealloc-mismatch",
        "Overlap" => "param-overlap",
        "SIGSEGV" | "SIGBUS" => "memory-fault",
        _ if own_kind.starts_with("SIG") => return None,
        _ if own_kind.starts_with("Leak_") => "memory-leak",
        _ => own_kind,
    })
}

fn frame(node: Node) -> Option<Frame> {
    let address = address(text(node, "ip")?)?;
    let source = text(node, "file").map(|file| Source {
        file: text(node, "dir").map_or(file.into(), |folder| format!("{folder}/{file}")),
        line: number(node, "line"),
        column: None,
    });
    Some(Frame {
        address,
        module: text(node, "obj").map(String::from),
        function: text(node, "fn").map(String::from),
        source,
        ..Frame::default()
    })
}

fn child<'a, 'input>(node: Node<'a, 'input>, name: &str) -> Option<Node<'a, 'input>> {
    node.children().find(|child| child.has_tag_name(name))
}

fn text<'a>(node: Node<'a, '_>, name: &str) -> Option<&'a str> {
    child(node, name)?.text()
}

fn number<T: std::str::FromStr>(node: Node, name: &str) -> Option<T> {
    text(node, name)?.parse().ok()
}

fn address(text: &str) -> Option<Address> {
    text.starts_with("0x")
        .then(|| text.to_owned().try_into().ok())?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_the_whole_errors_of_a_document_that_was_cut_short() {
        let xml = "<valgrindoutput><pid>77</pid><error><tid>1</tid><kind>InvalidWrite</kind>
            <what>Invalid write of size 2</what>
            <stack>
              <frame><ip>0x10</ip><obj>/lib/vgpreload_memcheck.so</obj><fn>memset</fn></frame>
              <frame><ip>0x2A</ip><fn>f&lt;\x1b&gt;</fn><dir>/s</dir><file>a.c</file><line>9</line></frame>
            </stack>
            <auxwhat>Address 0x40 is 4 bytes inside a block of size 8 free'd</auxwhat>
            <stack><frame><ip>0x30</ip></frame></stack>
            </error><error><kind>Inv";
        let [report] = &parse(xml).unwrap()[..] else {
            panic!("one error is whole");
        };
        let summary = report.summary().to_string();
        assert_eq!(summary, r"heap-use-after-free /s/a.c:9 in f<\u{1b}>");
        assert_eq!((report.pid, report.address), (77, Some(Address(0x40))));
        assert_eq!(
            report.access.map(|it| (it.write, it.size)),
            Some((true, Some(2)))
        );
        assert_eq!(report.history[0].action, "freed");
    }
}
