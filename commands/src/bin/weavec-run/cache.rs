//! The folder of guarded copies, which any number of runs may share.
//!
//! - `copies/DIGEST/NAME` is a file, named by all that it was made from. It appears whole.
//! - `index/DIGEST` says which copies answer one request, for as long as nothing has changed.
//! - `leases/*` each list the entries that one run uses, and are locked while it lives.
//! - `lock` is shared to add to a lease, and is exclusive to remove entries.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;
use weavec_rewrite::Store;

const COPIES: &str = "copies";
const INDEX: &str = "index";
const LEASES: &str = "leases";
const DIGEST_LENGTH: usize = 32;

pub struct Cache {
    root: PathBuf,
    lease: NamedTempFile,
    /// The options that copies are made with.
    options: String,
    tool: OnceLock<String>,
    has_grown: AtomicBool,
}

pub fn digest(parts: &[&[u8]]) -> String {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.len().to_le_bytes());
        hash.update(part);
    }
    format!("{:x}", hash.finalize())[..DIGEST_LENGTH].into()
}

fn make_folder(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn open_for_locking(path: &Path) -> io::Result<File> {
    (File::options().read(true).append(true).create(true)).open(path)
}

impl Cache {
    pub fn open(root: &Path, options: String) -> io::Result<Self> {
        make_folder(root)?;
        let root = fs::canonicalize(root)?;
        let folder = fs::metadata(&root)?;
        // SAFETY: it takes nothing, and cannot fail.
        if folder.uid() != unsafe { libc::geteuid() } || folder.mode() & 0o022 != 0 {
            return Err(io::Error::other("other users may write to it"));
        }
        if root.as_os_str().as_bytes().contains(&b'$') {
            return Err(io::Error::other("the dynamic loader would expand its `$`"));
        }
        for name in [COPIES, INDEX, LEASES] {
            make_folder(&root.join(name))?;
        }
        let lock = open_for_locking(&root.join("lock"))?;
        lock.lock_shared()?;
        let lease = (tempfile::Builder::new().append(true)).tempfile_in(root.join(LEASES))?;
        lease.as_file().lock()?;
        Ok(Self {
            root,
            lease,
            options,
            tool: OnceLock::new(),
            has_grown: false.into(),
        })
    }

    /// Keeps these entries from being removed during this run.
    fn reserve<'a>(&self, entries: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
        let lock = open_for_locking(&self.root.join("lock"))?;
        lock.lock_shared()?;
        let mut lines = Vec::new();
        for entry in entries {
            lines.extend(entry.file_name().unwrap_or_default().as_bytes());
            lines.push(b'\n');
            // It may not exist yet.
            _ = File::open(entry).and_then(|it| it.set_modified(SystemTime::now()));
        }
        self.lease.as_file().write_all(&lines)
    }

    /// Whether all these copies are there. If so, they stay.
    pub fn holds(&self, copies: &[&Path]) -> io::Result<bool> {
        self.reserve(copies.iter().filter_map(|copy| copy.parent()))?;
        Ok((copies.iter()).all(|copy| copy.starts_with(&self.root) && copy.is_file()))
    }

    /// Waits for any other run with the same request, so that the work is done once.
    pub fn index(&self, request: &[&[u8]]) -> io::Result<File> {
        let name = digest(&[request, &[self.options.as_bytes()]].concat());
        let path = self.root.join(INDEX).join(name);
        self.reserve([&*path])?;
        let file = open_for_locking(&path)?;
        file.lock()?;
        Ok(file)
    }

    pub fn note_growth(&self) {
        self.has_grown.store(true, Relaxed);
    }

    fn place(&self, key: &[&[u8]], name: &OsStr) -> io::Result<PathBuf> {
        let tool = match self.tool.get() {
            Some(tool) => tool,
            None => {
                let tool = digest(&[&fs::read(std::env::current_exe()?)?]);
                self.tool.get_or_init(|| tool)
            }
        };
        let entry = digest(&[key, &[tool.as_bytes(), self.options.as_bytes()]].concat());
        Ok(self.root.join(COPIES).join(entry).join(name))
    }

    /// Ends this run's lease. If the run added anything, removes the entries that were used
    /// longest ago, until the rest take `limit` bytes or are in use.
    pub fn release(&self, limit: u64) -> io::Result<()> {
        fs::remove_file(self.lease.path())?;
        if !self.has_grown.load(Relaxed) {
            return Ok(());
        }
        let lock = open_for_locking(&self.root.join("lock"))?;
        lock.lock()?;
        let in_use = self.in_use()?;
        let mut entries = Vec::new();
        for folder in [COPIES, INDEX] {
            for entry in fs::read_dir(self.root.join(folder))? {
                let entry = entry?;
                if entry.file_name().len() == DIGEST_LENGTH {
                    entries.push((entry.metadata()?.modified()?, entry.path()));
                }
            }
        }
        entries.sort();
        let mut total = 0;
        for (_, path) in entries.iter().rev() {
            total += size_on_disk(path);
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            if total > limit && !in_use.contains(&*name) {
                fs::remove_file(path).or_else(|_| fs::remove_dir_all(path))?;
            }
        }
        Ok(())
    }

    /// Also removes the leases of runs that were killed.
    fn in_use(&self) -> io::Result<HashSet<String>> {
        let mut names = HashSet::new();
        for lease in fs::read_dir(self.root.join(LEASES))? {
            let path = lease?.path();
            // Its run may end at any moment.
            let Ok(file) = File::open(&path) else {
                continue;
            };
            match file.try_lock() {
                Ok(()) => _ = fs::remove_file(path),
                Err(_) => names.extend(io::read_to_string(file)?.lines().map(String::from)),
            }
        }
        Ok(names)
    }
}

fn size_on_disk(entry: &Path) -> u64 {
    let contents = fs::read_dir(entry).into_iter().flatten().flatten();
    let all = contents.map(|it| it.metadata()).chain([entry.metadata()]);
    all.flatten().map(|it| it.blocks() * 512).sum()
}

impl Store for Cache {
    fn get(&self, key: &[&[u8]], name: &OsStr) -> io::Result<Option<PathBuf>> {
        let path = self.place(key, name)?;
        Ok(self.holds(&[&path])?.then_some(path))
    }

    fn put(&self, key: &[&[u8]], name: &OsStr, bytes: &[u8]) -> io::Result<PathBuf> {
        let path = self.place(key, name)?;
        let entry = path.parent().expect("it is in the cache");
        self.reserve([entry])?;
        self.note_growth();
        make_folder(entry)?;
        let mut file = NamedTempFile::new_in(entry)?;
        file.as_file_mut().write_all(bytes)?;
        (file.as_file()).set_permissions(Permissions::from_mode(0o500))?;
        match file.into_temp_path().persist_noclobber(&path) {
            // Another run made the same file, and may have loaded it.
            Err(it) if it.error.kind() != io::ErrorKind::AlreadyExists => Err(it.error),
            _ => Ok(path),
        }
    }
}
