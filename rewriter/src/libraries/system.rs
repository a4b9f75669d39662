//! What glibc's dynamic loader knows of this machine, or of the one under another root,
//! learnt without running it.

use std::ffi::{CStr, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use memchr::memmem;

use crate::program::InstructionSet;

pub const CACHE: &str = "/etc/ld.so.cache";

const VARIANTS_FOLDER: &str = "glibc-hwcaps";

/// Each level's subfolder, and what it needs beyond the one before, as `/proc/cpuinfo` says it.
const LEVELS: [(&str, &str); 3] = [
    ("x86-64-v2", "cx16 lahf_lm popcnt pni sse4_1 sse4_2 ssse3"),
    ("x86-64-v3", "avx avx2 bmi1 bmi2 f16c fma abm movbe"),
    ("x86-64-v4", "avx512f avx512bw avx512cd avx512dq avx512vl"),
];

pub struct System {
    root: PathBuf,
    pub library_path: OsString,
    /// The value of `$LIB`.
    pub lib: PathBuf,
    /// The value of `$PLATFORM`.
    pub platform: &'static str,
    pub default_folders: Vec<PathBuf>,
    /// Subfolders with builds that this processor can run, best first.
    variants: Vec<PathBuf>,
    cache: Vec<u8>,
    /// What marks the cache's entries for this architecture.
    cache_flags: usize,
}

impl System {
    pub fn new(set: InstructionSet, interpreter: Option<&OsStr>, root: Option<&Path>) -> Self {
        let (usual_interpreter, cache_flags) = match set {
            InstructionSet::X86_64 => ("/lib64/ld-linux-x86-64.so.2", 0x303),
            InstructionSet::Aarch64 => ("/lib/ld-linux-aarch64.so.1", 0xA03),
        };
        // This process's surroundings say nothing of another system.
        let is_local = root.is_none();
        let root = root
            .and_then(|root| fs::canonicalize(root).ok())
            .unwrap_or("/".into());
        // The loader lies in the folder that it was built to search first.
        let interpreter = under(
            &root,
            interpreter.unwrap_or(usual_interpreter.as_ref()).as_ref(),
        );
        let interpreter = fs::canonicalize(interpreter);
        let home = (interpreter.as_deref().ok())
            .and_then(Path::parent)
            .map(|home| {
                home.strip_prefix(&root)
                    .or(home.strip_prefix("/"))
                    .unwrap_or(home)
            })
            .unwrap_or("lib64".as_ref());
        let lib = home.strip_prefix("usr").unwrap_or(home);
        let folders = [lib, "lib".as_ref()]
            .into_iter()
            .flat_map(|lib| ["", "usr"].map(|prefix| root.join(prefix).join(lib)));

        let processors = (is_local && set == InstructionSet::X86_64)
            .then(|| fs::read_to_string("/proc/cpuinfo").ok())
            .flatten()
            .unwrap_or_default();
        let first = processors.split("\n\n").next().unwrap_or_default();
        let has = |feature| first.split_whitespace().any(|word| word == feature);
        let levels = (LEVELS.iter()).take_while(|(_, features)| features.split(' ').all(has));
        let mut variants =
            Vec::from_iter(levels.map(|(name, _)| Path::new(VARIANTS_FOLDER).join(name)));
        variants.reverse();
        Self {
            library_path: env::var_os("LD_LIBRARY_PATH")
                .filter(|_| is_local)
                .unwrap_or_default(),
            lib: lib.into(),
            platform: match set {
                InstructionSet::Aarch64 => "aarch64",
                _ if has("GenuineIntel") && variants.len() >= 2 => "haswell",
                InstructionSet::X86_64 => "x86_64",
            },
            default_folders: folders.collect(),
            variants,
            cache: fs::read(under(&root, CACHE.as_ref())).unwrap_or_default(),
            cache_flags,
            root,
        }
    }

    /// Where the system's own `path` is found from here.
    pub fn inside(&self, path: &Path) -> PathBuf {
        under(&self.root, path)
    }

    /// Where `name` may be in `folder`, best first.
    pub fn places_in(&self, folder: &Path, name: &OsStr) -> Vec<PathBuf> {
        let variants = self.variants.iter().map(|variant| folder.join(variant));
        let folders = variants.chain([folder.to_owned()]);
        folders.map(|folder| folder.join(name)).collect()
    }

    /// The best file that `ldconfig` recorded under `name`.
    pub fn cached(&self, name: &OsStr) -> Option<PathBuf> {
        let entries =
            cache_entries(&self.cache, self.cache_flags).filter(|entry| entry.name == name);
        let ranked = entries.filter_map(|entry| {
            let folder = entry.path.parent()?;
            let rank = match entry.is_variant {
                true => self.variants.iter().position(|it| folder.ends_with(it))?,
                false => self.variants.len(),
            };
            Some((rank, entry.path))
        });
        ranked
            .min_by_key(|(rank, _)| *rank)
            .map(|it| self.inside(it.1))
    }
}

fn under(root: &Path, path: &Path) -> PathBuf {
    match path.strip_prefix("/") {
        Ok(rest) if root != "/" => root.join(rest),
        _ => path.into(),
    }
}

struct CacheEntry<'a> {
    name: &'a OsStr,
    path: &'a Path,
    is_variant: bool,
}

/// The entries with these `flags`. A table in an older format may come before the one that is read.
fn cache_entries(file: &[u8], flags: usize) -> impl Iterator<Item = CacheEntry<'_>> {
    const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
    const HEADER_SIZE: usize = 48;
    const ENTRY_SIZE: usize = 24;

    let cache = memmem::find(file, MAGIC).map_or(&[][..], |start| &file[start..]);
    let word = |bytes: &[u8], at: usize| {
        Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
    };
    let text = move |offset: usize| {
        let text = CStr::from_bytes_until_nul(cache.get(offset..)?).ok()?;
        Some(OsStr::from_bytes(text.to_bytes()))
    };
    let (entries, _) = (cache.get(HEADER_SIZE..).unwrap_or_default()).as_chunks::<ENTRY_SIZE>();
    (entries.iter().take(word(cache, MAGIC.len()).unwrap_or(0)))
        .filter(move |entry| word(*entry, 0) == Some(flags))
        .filter_map(move |entry| {
            Some(CacheEntry {
                name: text(word(entry, 4)?)?,
                path: text(word(entry, 8)?)?.as_ref(),
                is_variant: entry[16..] != [0; 8],
            })
        })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_gives_the_best_build_that_can_run() {
        let entries = [
            (0x003, "/i386/a", 0),
            (0x303, "/l/glibc-hwcaps/x86-64-v2/a", 1 << 62),
            (0x303, "/l/glibc-hwcaps/x86-64-v3/a", 1 << 62 | 1),
            (0x303, "/l/a", 0u64),
        ];
        let mut cache = b"glibc-ld.so.cache1.1\x04".to_vec();
        cache.resize(48, 0);
        let mut strings = Vec::new();
        for (flags, path, variant) in entries {
            let at = (48 + 24 * entries.len() + strings.len()) as u32;
            let words = [flags, at + path.len() as u32 - 1, at, 0];
            cache.extend(words.map(u32::to_le_bytes).concat());
            cache.extend(variant.to_le_bytes());
            strings.extend(path.bytes().chain([0]));
        }
        let mut system = System {
            cache: [b"an older table", &cache[..], &strings].concat(),
            variants: vec!["glibc-hwcaps/x86-64-v2".into()],
            ..System::new(InstructionSet::X86_64, None, None)
        };
        assert_eq!(system.cached("a".as_ref()), Some(entries[1].1.into()));
        system.variants.clear();
        assert_eq!(system.cached("a".as_ref()), Some("/l/a".into()));
        assert_eq!(system.cached("b".as_ref()), None);
        while system.cache.pop().is_some() {
            assert_eq!(system.cached("a".as_ref()), None);
        }
    }
}
