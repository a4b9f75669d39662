//! One run of the tool, from an input's path to the files written.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::error::{Error, Result, shown};
use crate::files::{self, Folder, Staged};
use crate::libraries::{self, Bundle, Fate, Image, Library, LinkChanges};
use crate::outcome::{Outcome, Subject};
use crate::record::Coverage;
use crate::runtime::Runtime;
use crate::summary::Note;
use crate::{Options, Setting, tree};

/// A run whose files are written, but not yet in their places. Dropping it removes them.
pub struct Job {
    pub outcome: Outcome,
    pub(crate) folder: Option<Folder>,
    pub(crate) staged: Vec<Staged>,
}

impl Job {
    /// Guards a file or a folder into `output`.
    pub fn prepare(input: &Path, output: &Path, options: &Options) -> Result<Self> {
        let job = match input.is_dir() {
            true => tree::guard(input, output, options)?,
            false => guard_file(input, output, options)?,
        };
        job.outcome.ensure_exclusions_met(options)?;
        Ok(job)
    }

    pub fn commit(self) -> Result<()> {
        files::commit(self.folder, self.staged)
    }
}

/// The runtime and any libraries go beside the output.
fn guard_file(input: &Path, output: &Path, options: &Options) -> Result<Job> {
    let root = Image::open(input)?;
    let meter = options.progress.expect(root.input.size);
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
        runtime_folder: options.runtime_dir.clone().unwrap_or_default(),
        links,
        meter,
    };
    let guarded = crate::guard(&original, options, setting)?;

    let mut notes = Vec::new();
    let is_copy = |it: &Library| matches!(it.fate, Fate::Guarded(_) | Fate::Copied(_));
    if let Some(folder) = folder.as_ref().filter(|_| libraries.iter().any(is_copy)) {
        let text = format!("{} holds the libraries' copies", shown(folder.path()));
        notes.push(Note::new("folder", text));
    }
    if std::fs::metadata(input).is_ok_and(|it| it.mode() & files::SET_ID != 0) {
        let text = "set-uid and set-gid are dropped; a file that has them needs --runtime-dir";
        notes.push(Note::new("mode", text));
    }
    let mut staged = Vec::new();
    for runtime in &guarded.runtimes {
        let path = output.with_file_name(&runtime.name);
        if !std::fs::read(&path).is_ok_and(|it| it == *runtime.bytes) {
            files::ensure_replaceable(&path, &inputs[..1])?;
            staged.push(Staged::file(&path, &runtime.bytes, Runtime::MODE)?);
        }
        notes.extend(installation_note(&path, options));
    }
    staged.push(Staged::file(output, &guarded.bytes, root.input.mode)?);

    let is_unguarded = |it: &&Library| matches!(it.fate, Fate::Copied(_) | Fate::Left(_));
    let unchanged = (libraries.iter().filter(is_unguarded))
        .filter_map(|library| images.iter().find(|it| it.input.path == library.source))
        .map(|image| Ok(Coverage::of_unchanged(&image.input.read()?)))
        .sum::<Result<_>>()?;
    let outcome = Outcome {
        subject: Subject::File(input.into(), guarded.summary.into()),
        files: libraries,
        notes,
        unchanged,
    };
    Ok(Job {
        outcome,
        folder,
        staged,
    })
}

/// What is left to do with the runtime that is written to `path`, if anything.
pub fn installation_note(path: &Path, options: &Options) -> Option<Note> {
    let (path, folder) = (shown(path), shown(options.runtime_dir.as_ref()?));
    Some(Note::new("runtime", format!("install {path} in {folder}")))
}
