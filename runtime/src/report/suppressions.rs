//! The suppression file: one `[KIND] SCOPE:PATTERN` on each line.
//!
//! Users keep these files, so whatever is accepted here must keep its meaning.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use weavec_loader::pattern::{Glob, Scope, file_name};
use weavec_reports::Printable;

use super::error::Kind;
use super::symbols::Frame;
use crate::os;

pub struct Rule {
    /// `None` stands for every kind.
    kind: Option<Kind>,
    target: Target,
}

enum Target {
    Scope(Scope),
    /// A function, a source file or a module, as in LeakSanitizer's `leak:PATTERN`.
    AnyName(Glob),
}

/// The rules in the file called `name`. A bad one is named and skipped, which can only make for
/// more reports.
pub fn usable(name: &str, text: &str) -> Vec<Rule> {
    let say = |line, why: &str| {
        os::say(format_args!(
            "{}:{line}: {}",
            Printable(name),
            Printable(why)
        ))
    };
    (parse(text).filter_map(|(line, rule)| rule.inspect_err(|why| say(line, why)).ok())).collect()
}

/// The rules, or what is wrong with them, by line number.
fn parse(text: &str) -> impl Iterator<Item = (usize, Result<Rule, String>)> {
    let lines = text.trim_start_matches('\u{FEFF}').lines();
    let lines = lines.flat_map(|line| line.split('\r')).map(str::trim);
    (1..)
        .zip(lines)
        .filter(|(_, line)| !line.is_empty() && !line.starts_with('#'))
        .map(|(number, line)| (number, Rule::parse(line)))
}

/// The narrowest convenient line that suppresses `kind` at `site`.
pub fn line_for(kind: Kind, site: &Frame) -> Option<String> {
    let kind = kind.name();
    if let Some(name) = &site.places.last()?.function {
        return Some(format!("{kind} function:{}", Glob::quote(&name.short)));
    }
    let (path, offset) = site.module()?;
    let file = Glob::quote(file_name(path));
    Some(format!("{kind} address:{file}+{offset:#x}"))
}

impl Rule {
    fn parse(line: &str) -> Result<Self, String> {
        let malformed = || format!("expected [KIND] function:, library: or address: in `{line}`");
        let (head, pattern) = line.split_once(':').ok_or_else(malformed)?;
        let (head, pattern) = (head.trim(), pattern.trim());
        if head == "leak" {
            return Self::for_leaks(pattern);
        }
        let (kind, scope) = head.rsplit_once(char::is_whitespace).unwrap_or(("*", head));
        let scope = Scope::parse(scope, pattern).ok_or_else(malformed)??;
        let kind = match kind.trim() {
            "*" => None,
            name => Some(
                (Kind::SUPPRESSIBLE.iter().copied())
                    .find(|kind| kind.name() == name)
                    .ok_or_else(|| format!("`{name}` is no kind that can be suppressed"))?,
            ),
        };
        let target = Target::Scope(scope);
        Ok(Self { kind, target })
    }

    /// The pattern may lie anywhere in a name, unless `^` or `$` ties it to an end.
    fn for_leaks(pattern: &str) -> Result<Self, String> {
        let (start, pattern) = pattern
            .strip_prefix('^')
            .map_or(("*", pattern), |it| ("", it));
        let (pattern, end) = pattern
            .strip_suffix('$')
            .map_or((pattern, "*"), |it| (it, ""));
        let pattern = Vec::from_iter(pattern.split('*').map(Glob::quote)).join("*");
        Glob::new(&pattern)?;
        Ok(Self {
            kind: Some(Kind::MemoryLeak),
            target: Target::AnyName(Glob::new(&format!("{start}{pattern}{end}"))?),
        })
    }

    pub fn matches(&self, kind: Kind, site: &Frame) -> bool {
        let module = site.module();
        let names = site.places.iter().flat_map(|place| &place.function);
        let mut names = names.flat_map(|name| name.spellings());
        self.kind.is_none_or(|own| own == kind)
            && match &self.target {
                Target::Scope(Scope::Function(glob)) => names.any(|name| glob.matches(name)),
                Target::Scope(Scope::Library(glob)) => {
                    module.is_some_and(|(path, _)| glob.matches_path(path))
                }
                Target::Scope(Scope::Addresses(glob, range)) => {
                    module.is_some_and(|(path, offset)| {
                        range.contains(&offset) && glob.matches_path(path)
                    })
                }
                Target::AnyName(glob) => {
                    let sources = site.places.iter().flat_map(|place| &place.source);
                    let paths = sources.map(|it| &*it.file).chain(module.map(|it| it.0));
                    names.chain(paths).any(|name| glob.matches(name))
                }
            }
    }
}

#[cfg(test)]
mod tests {
    use super::super::symbols::{Name, Place};
    use super::*;

    const KIND: Kind = Kind::HeapBufferOverflow;

    fn site(symbols: &[&str]) -> Frame {
        let place = |symbol: &&str| Place {
            function: Some(Name::new(symbol.as_bytes())).filter(|_| !symbol.is_empty()),
            source: None,
        };
        Frame {
            at: weavec_reports::Frame {
                module: Some("/opt/app/libstdc++.so.6".into()),
                offset: Some(weavec_reports::Address(0x1234)),
                ..Default::default()
            },
            places: symbols.iter().map(place).collect(),
        }
    }

    fn suppresses(line: &str, site: &Frame) -> bool {
        Rule::parse(line).unwrap().matches(KIND, site)
    }

    #[test]
    fn rules_match_what_they_name() {
        let site = site(&["inlined", "_ZN2ns4scanEPKc"]);
        for (line, expected) in [
            ("function:inlined", true),
            ("function:inline", false),
            ("function:ns::scan", true),
            (r"function:ns::scan(char const\*)", true),
            ("function:_ZN2ns*", true),
            ("heap-buffer-overflow \t function : ns::s?an", true),
            ("double-free function:*", false),
            ("* library:libstdc++.so*", true),
            ("library:/opt/*", true),
            ("library:app*", false),
            ("address:libstdc++.so.6+0x1234", true),
            ("address:lib* + 0x1000 - 0x1235", true),
            ("address:lib*+0x1000-0x1234", false),
            ("address:other+0x1234", false),
        ] {
            assert_eq!(suppresses(line, &site), expected, "{line}");
        }
    }

    #[test]
    fn leaksanitizer_rules_match_parts_of_names_and_only_leaks() {
        let site = site(&["_ZN2ns4scanEPKc"]);
        for (line, expected) in [
            ("leak:scan", true),
            ("leak:^scan", false),
            ("leak: ^ns*scan$", true),
            ("leak:s?an", false),
            ("leak:libstdc++", true),
            ("leak:libstdc++$", false),
        ] {
            let rule = Rule::parse(line).unwrap();
            assert_eq!(rule.matches(Kind::MemoryLeak, &site), expected, "{line}");
            assert!(!rule.matches(KIND, &site));
        }
        assert!(Rule::parse("leak:").is_err());
    }

    #[test]
    fn the_suggested_line_matches_its_site_and_no_other() {
        let mut other = site(&["operator+"]);
        other.at.module = None;
        for symbol in ["", "f.cold", "_ZmlRK1AS1_", "odd\nname\\"] {
            let site = site(&[symbol]);
            let line = line_for(KIND, &site).unwrap();
            assert!(suppresses(&line, &site) && !suppresses(&line, &other));
            assert_eq!(line.lines().count(), 1);
        }
    }

    #[test]
    fn untidy_files_parse_and_bad_lines_are_numbered() {
        let text = "\u{FEFF}function:a \r\n\r\n  # note\r\nfun:a\r\nmemory-fault function:a\n\
                    function:\naddress:a+12\naddress:a+0x2-0x1\nfunction:a\\b\r\tlibrary:b";
        let (good, bad): (Vec<_>, Vec<_>) = parse(text).partition(|(_, rule)| rule.is_ok());
        let numbers = |rules: Vec<(usize, _)>| Vec::from_iter(rules.iter().map(|rule| rule.0));
        assert_eq!(numbers(good), [1, 10]);
        assert_eq!(numbers(bad), [4, 5, 6, 7, 8, 9]);
    }
}
