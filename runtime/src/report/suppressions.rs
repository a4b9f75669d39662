//! The suppression file: one `[KIND] SCOPE:PATTERN` on each line.
//!
//! Users keep these files, so whatever is accepted here must keep its meaning.

use alloc::format;
use alloc::string::String;

use weavec_loader::pattern::{Glob, Scope, file_name};

use super::error::Kind;
use super::symbols::Frame;

pub struct Rule {
    /// `None` stands for every kind.
    kind: Option<Kind>,
    scope: Scope,
}

/// The rules, or what is wrong with them, by line number.
pub fn parse(text: &str) -> impl Iterator<Item = (usize, Result<Rule, String>)> {
    let lines = text.trim_start_matches('\u{FEFF}').lines().map(str::trim);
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
    let (path, offset) = site.module.as_ref()?;
    let file = Glob::quote(file_name(path));
    Some(format!("{kind} address:{file}+{offset:#x}"))
}

impl Rule {
    fn parse(line: &str) -> Result<Self, String> {
        let malformed = || format!("expected [KIND] function:, library: or address: in `{line}`");
        let (head, pattern) = line.split_once(':').ok_or_else(malformed)?;
        let (head, pattern) = (head.trim(), pattern.trim());
        let (kind, scope) = head.rsplit_once(char::is_whitespace).unwrap_or(("*", head));
        let scope = Scope::parse(scope, pattern).ok_or_else(malformed)??;
        let kind = match kind.trim() {
            "*" => None,
            name => Some(
                (Kind::SUPPRESSIBLE.into_iter())
                    .find(|kind| kind.name() == name)
                    .ok_or_else(|| format!("`{name}` is no kind that can be suppressed"))?,
            ),
        };
        Ok(Self { kind, scope })
    }

    pub fn matches(&self, kind: Kind, site: &Frame) -> bool {
        let module = site.module.as_ref();
        self.kind.is_none_or(|own| own == kind)
            && match &self.scope {
                Scope::Function(glob) => (site.places.iter())
                    .flat_map(|place| &place.function)
                    .flat_map(|name| name.spellings())
                    .any(|name| glob.matches(name)),
                Scope::Library(glob) => module.is_some_and(|(path, _)| glob.matches_path(path)),
                Scope::Addresses(glob, range) => module.is_some_and(|(path, offset)| {
                    range.contains(offset) && glob.matches_path(path)
                }),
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
            address: 0x7000_1234,
            module: Some(("/opt/app/libstdc++.so.6".into(), 0x1234)),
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
    fn the_suggested_line_matches_its_site_and_no_other() {
        let mut other = site(&["operator+"]);
        other.module = None;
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
                    function:\naddress:a+12\naddress:a+0x2-0x1\nfunction:a\\b\n\tlibrary:b";
        let (good, bad): (Vec<_>, Vec<_>) = parse(text).partition(|(_, rule)| rule.is_ok());
        let numbers = |rules: Vec<(usize, _)>| Vec::from_iter(rules.iter().map(|rule| rule.0));
        assert_eq!(numbers(good), [1, 10]);
        assert_eq!(numbers(bad), [4, 5, 6, 7, 8, 9]);
    }
}
