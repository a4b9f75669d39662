//! Functions' names.

use alloc::format;
use alloc::string::String;

use cpp_demangle::{DemangleOptions, Symbol};

pub struct Name {
    /// As the file has it.
    pub symbol: String,
    /// Demangled.
    pub full: String,
    /// Without parameters, return type, or a compiler's suffix such as `.cold`.
    pub short: String,
}

impl Name {
    pub fn new(symbol: &[u8]) -> Self {
        let symbol = String::from_utf8_lossy(symbol);
        // A static symbol table spells out the symbol's version.
        let symbol = symbol.split('@').next().unwrap_or_default();
        let stem = symbol.split('.').next().filter(|stem| !stem.is_empty());
        let stem = stem.unwrap_or(symbol);
        let cpp = |symbol: &str, options: DemangleOptions| {
            let parsed = symbol.starts_with("_Z").then(|| Symbol::new(symbol))?;
            parsed.ok()?.demangle_with_options(&options).ok()
        };
        let bare = DemangleOptions::new().no_params().no_return_type();
        let (full, short) = match rustc_demangle::try_demangle(symbol) {
            Ok(rust) => (format!("{rust:#}"), format!("{rust:#}")),
            Err(_) => (
                cpp(symbol, DemangleOptions::new()).unwrap_or_else(|| symbol.into()),
                cpp(stem, bare).unwrap_or_else(|| stem.into()),
            ),
        };
        Self {
            symbol: symbol.into(),
            full,
            short,
        }
    }

    pub fn spellings(&self) -> [&str; 3] {
        [&self.short, &self.full, &self.symbol]
    }

    pub fn is_mangled(&self) -> bool {
        self.symbol != self.full
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_of_each_language() {
        for (symbol, full, short) in [
            ("f", "f", "f"),
            ("parse.part.0", "parse.part.0", "parse"),
            ("fopen@@GLIBC_2.2.5", "fopen", "fopen"),
            ("_ZN2ns4scanEPKc", "ns::scan(char const*)", "ns::scan"),
            ("_Z3maxIiET_S0_", "int max<int>(int)", "max<int>"),
            ("_ZN3app3run17h0123456789abcdefE", "app::run", "app::run"),
        ] {
            let name = Name::new(symbol.as_bytes());
            assert_eq!((&*name.full, &*name.short), (full, short));
        }
    }
}
