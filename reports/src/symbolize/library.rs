//! Finds a module's debug file: by build id, and by name only where there is no id to compare.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use object::read::ReadCache;
use object::{File, Object};
use walkdir::WalkDir;
use weavec_loader::pattern::file_name;

use crate::places::{self, Files, Place};
use crate::{Error, Printable};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Module {
    pub path: String,
    pub build_id: Option<String>,
}

pub struct Library(Vec<Candidate>);

#[derive(Clone)]
struct Candidate {
    path: PathBuf,
    build_id: Option<String>,
    has_dwarf: bool,
    has_symbols: bool,
}

impl Candidate {
    fn read(path: &Path) -> Option<Self> {
        // Opening a named pipe would wait.
        let data = ReadCache::new(path.is_file().then(|| fs::File::open(path))?.ok()?);
        let file = File::parse(&data).ok()?;
        Some(Self {
            path: path.into(),
            build_id: places::build_id(&file),
            has_dwarf: file.has_debug_symbols(),
            has_symbols: file.symbol_table().is_some(),
        })
    }

    fn is_named_like(&self, module: &str) -> bool {
        let path = self.path.to_string_lossy();
        let (own, wanted) = (stem(&path), stem(module));
        // `libz.so.1` is loaded, and `libz.so.1.3.debug` is kept.
        let versioned = own.strip_prefix(wanted).filter(|_| wanted.contains(".so"));
        own == wanted || versioned.is_some_and(|rest| rest.starts_with('.'))
    }
}

fn stem(path: &str) -> &str {
    let name = file_name(path);
    let suffixes = [".guarded", ".debug", ".dbg", ".unstripped", ".stripped"];
    (suffixes.iter().find_map(|it| name.strip_suffix(it))).map_or(name, stem)
}

impl Library {
    pub fn index(roots: &[PathBuf]) -> Result<Self, Error> {
        let mut all = Vec::new();
        for root in roots {
            if fs::metadata(root)
                .map_err(|why| Error::in_file(root, why))?
                .is_dir()
            {
                let entries = WalkDir::new(root).sort_by_file_name().into_iter().flatten();
                all.extend(entries.filter_map(|entry| Candidate::read(entry.path())));
            } else {
                let why = "not a program, a library or a debug file";
                all.push(Candidate::read(root).ok_or_else(|| Error::in_file(root, why))?);
            }
        }
        Ok(Self(all))
    }

    /// The places at each offset, or why there are none.
    pub fn places(&self, module: &Module, offsets: &[u64]) -> Result<Vec<Vec<Place>>, String> {
        let named = |why: &str| format!("{}: {}", Printable(&module.path), Printable(why));
        let path = self.find(module).map_err(|why| named(&why))?.path;
        let bytes = fs::read(&path).map_err(|why| named(&why.to_string()))?;
        let debug = File::parse(&*bytes).map_err(|why| named(&why.to_string()))?;
        let link = debug.gnu_debugaltlink().ok().flatten();
        let shared = link.and_then(|(_, id)| self.with_id(&places::hex(id), None));
        let shared = shared.and_then(|it| fs::read(it.path).ok());
        let shared = shared.as_deref().and_then(|it| File::parse(it).ok());
        let files = Files {
            module: &debug,
            debug: &debug,
            shared: shared.as_ref(),
        };
        Ok(files.places(offsets))
    }

    fn find(&self, module: &Module) -> Result<Candidate, String> {
        let itself = Candidate::read(Path::new(&module.path));
        let namesakes = self.0.iter().filter(|it| it.is_named_like(&module.path));
        let namesakes = Vec::from_iter(namesakes.filter(|it| it.has_dwarf || it.has_symbols));
        // An older report has no ids, but its module may still be in place.
        let id = module.build_id.clone();
        if let Some(id) = id.or_else(|| itself.as_ref()?.build_id.clone()) {
            // The report already has the names in its own symbols.
            let itself = itself.filter(|it| it.has_dwarf || namesakes.is_empty());
            return self
                .with_id(&id, itself)
                .ok_or_else(|| match namesakes.first() {
                    Some(other) => format!("{} is not of build {id}", other.path.display()),
                    None => format!("no debug file has its build id, {id}"),
                });
        }
        if BTreeSet::from_iter(namesakes.iter().map(|it| &it.build_id)).len() > 1 {
            return Err("several builds have its name, and the report has no build id".into());
        }
        let found = best(itself.into_iter().chain(namesakes.into_iter().cloned()));
        found.ok_or_else(|| "no debug file has its name".into())
    }

    fn with_id(&self, id: &str, also: Option<Candidate>) -> Option<Candidate> {
        let system = places::system_debug_file(id).and_then(|it| Candidate::read(it.as_ref()));
        let all = also.into_iter().chain(system).chain(self.0.iter().cloned());
        best(all.filter(|it| it.build_id.as_deref() == Some(id)))
    }
}

/// The last of those that say most.
fn best(candidates: impl Iterator<Item = Candidate>) -> Option<Candidate> {
    let useful = candidates.filter(|it| it.has_dwarf || it.has_symbols);
    useful.max_by_key(|it| (it.has_dwarf, it.has_symbols))
}
