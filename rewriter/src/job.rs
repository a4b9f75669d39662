//! One run of the tool, from an input's path to the files written.

use std::fmt;
use std::path::Path;

use crate::error::{Error, Result, shown};
use crate::files::{self, Folder, Staged};
use crate::libraries::{self, Bundle, Fate, Image, Library, LinkChanges};
use crate::{Options, Setting, Summary};

pub struct Outcome {
    summary: Summary,
    /// Where libraries went, as the user would name it.
    folder: Option<String>,
    libraries: Vec<Library>,
}

/// Guards `input` into `output`, and puts the runtime and any libraries beside it.
pub fn guard_file(input: &Path, output: &Path, options: &Options) -> Result<Outcome> {
    let root = Image::open(input)?;
    let images = match options.with_libs {
        true => libraries::load_order(root, options.sysroot.as_deref())?,
        false => vec![root],
    };
    let root = &images[0];
    let inputs = Vec::from_iter(images.iter().map(|image| &image.input));
    files::ensure_replaceable(output, &inputs)?;
    let home = files::folder_of(output).map_err(Error::io("write", output))?;
    let original = root.input.read()?;

    let mut folder = None;
    let mut libraries = Vec::new();
    let links = if options.with_libs {
        // Said at once, not after all its libraries.
        crate::ensure_supported(&original)?;
        let mut bundle = Bundle::new(&images, folder.insert(Folder::beside(output, &inputs)?));
        libraries = bundle.guard_libraries(options)?;
        bundle.changes_to_root(&home)?
    } else if home != root.origin {
        root.after_move(&home)?
    } else {
        LinkChanges::default()
    };
    let setting = Setting {
        source: input.into(),
        paths: root.paths(),
        is_dependency: false,
        links,
    };
    let guarded = crate::guard(&original, options, setting)?;
    let is_copy = |it: &Library| matches!(it.fate, Fate::Guarded(_) | Fate::Copied(_));
    let outcome = Outcome {
        summary: guarded.summary,
        folder: (folder.as_ref().filter(|_| libraries.iter().any(is_copy)))
            .map(|folder| shown(folder.path())),
        libraries,
    };
    outcome.ensure_exclusions_met(options)?;

    let mut staged = Vec::new();
    for runtime in &guarded.runtimes {
        let path = output.with_file_name(&runtime.name);
        if !std::fs::read(&path).is_ok_and(|it| it == *runtime.bytes) {
            files::ensure_replaceable(&path, &inputs[..1])?;
            staged.push(Staged::new(&path, &runtime.bytes, 0o755)?);
        }
    }
    staged.push(Staged::new(output, &guarded.bytes, root.input.mode)?);
    folder.map_or(Ok(()), Folder::commit)?;
    staged.into_iter().try_for_each(Staged::commit)?;
    Ok(outcome)
}

impl Outcome {
    fn ensure_exclusions_met(&self, options: &Options) -> Result<()> {
        let mut summaries = vec![&self.summary];
        for library in &self.libraries {
            if let Fate::Guarded(summary) = &library.fate {
                summaries.push(summary);
            }
        }
        let is_met = |index: usize| summaries.iter().any(|it| it.exclusions_met[index]);
        match (0..options.exclusions.len()).find(|&index| !is_met(index)) {
            Some(index) => Err(Error::NothingExcluded(
                options.exclusions[index].text.clone(),
            )),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}", self.summary)?;
        for library in &self.libraries {
            write!(out, "{library}")?;
        }
        match &self.folder {
            Some(folder) => writeln!(out, "  folder    {folder} holds the libraries' copies"),
            None => Ok(()),
        }
    }
}
