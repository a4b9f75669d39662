//! The ways to name some code, in a suppression file or on the command line.

use alloc::format;
use alloc::string::String;
use core::ops::Range;

use wildcard::Wildcard;

#[derive(Clone, Debug)]
pub enum Scope {
    Function(Glob),
    Library(Glob),
    /// Link-time addresses in a file.
    Addresses(Glob, Range<u64>),
}

#[derive(Clone, Debug)]
pub struct Glob(String);

impl Scope {
    /// From the two sides of `SCOPE:PATTERN`. `None` if there is no such scope.
    pub fn parse(scope: &str, pattern: &str) -> Option<Result<Self, String>> {
        Some(match scope {
            "function" => Glob::new(pattern).map(Self::Function),
            "library" => Glob::new(pattern).map(Self::Library),
            "address" => Self::addresses(pattern),
            _ => return None,
        })
    }

    fn addresses(pattern: &str) -> Result<Self, String> {
        let malformed = || format!("expected FILE+0xSTART[-0xEND], not `{pattern}`");
        let (file, range) = pattern.rsplit_once('+').ok_or_else(malformed)?;
        let range = parse_range(range).ok_or_else(malformed)?;
        Ok(Self::Addresses(Glob::new(file.trim())?, range))
    }
}

/// `0xSTART-0xEND`, or one address.
pub fn parse_range(text: &str) -> Option<Range<u64>> {
    let number = |text: &str| u64::from_str_radix(text.trim().strip_prefix("0x")?, 16).ok();
    let range = match text.split_once('-') {
        Some((start, end)) => number(start)?..number(end)?,
        None => number(text)?..number(text)?.checked_add(1)?,
    };
    (!range.is_empty()).then_some(range)
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

impl Glob {
    pub fn new(pattern: &str) -> Result<Self, String> {
        match Wildcard::new(pattern.as_bytes()) {
            Ok(_) if pattern.is_empty() => Err("the pattern is empty".into()),
            Ok(_) => Ok(Self(pattern.into())),
            Err(_) => Err(format!("only *, ? or \\ may follow a \\ in `{pattern}`")),
        }
    }

    /// A pattern for `text` that fits on one line.
    pub fn quote(text: &str) -> String {
        let mut pattern = String::new();
        for character in text.chars() {
            match character {
                '*' | '?' | '\\' => pattern.extend(['\\', character]),
                _ if character.is_control() => pattern += &"?".repeat(character.len_utf8()),
                _ => pattern.push(character),
            }
        }
        pattern
    }

    pub fn matches(&self, text: &str) -> bool {
        Wildcard::new(self.0.as_bytes()).is_ok_and(|glob| glob.is_match(text.as_bytes()))
    }

    pub fn matches_path(&self, path: &str) -> bool {
        self.matches(if self.0.contains('/') {
            path
        } else {
            file_name(path)
        })
    }
}
