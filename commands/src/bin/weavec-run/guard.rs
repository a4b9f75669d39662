//! Finds or makes the guarded copy of a program or plugin. Finding one reads no binary.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{env, fs};

use weavec_rewrite::{Host, Options, inspect, shown, stand_in};

use crate::cache::{Cache, digest};
use crate::fields::Fields;

/// The fields of an index file. The stamp is last, so a file that was cut short has none.
const COPY: u8 = b'c';
const STORED: u8 = b's';
const CONSULTED: u8 = b'p';
const NOTE: u8 = b'n';
const STAMP: u8 = b't';

/// A file may change again within this time, and keep its timestamps.
const CLOCK_TICK: Duration = Duration::from_millis(20);

pub struct Guard {
    pub cache: Cache,
    pub options: Options,
    pub said: Mutex<HashSet<OsString>>,
}

impl Guard {
    /// `None` if the file is rightly used as it is.
    pub fn copy_of(&self, name: &OsStr, host: &Host) -> Result<Option<PathBuf>, String> {
        let entry = self.entry(name, host).or_else(|why| {
            match inspect(&host.working_folder.join(name)) {
                Ok(images) if !images.is_empty() => Ok(Fields::default()),
                _ => Err(why.to_string()),
            }
        })?;
        entry.all(NOTE).for_each(|note| self.say_once(note));
        Ok(entry.first(COPY).map(PathBuf::from))
    }

    /// The same, but says why a file is not guarded, and goes on.
    pub fn copy_if_possible(&self, name: &OsStr, host: &Host) -> Option<PathBuf> {
        let copy = self.copy_of(name, host);
        (copy.map_err(|why| self.say_once(refusal(name, &why).as_ref()))).ok()?
    }

    pub fn say_once(&self, note: &OsStr) {
        if self.said.lock().is_ok_and(|mut it| it.insert(note.into())) {
            crate::say(note.display());
        }
    }

    fn entry(&self, name: &OsStr, host: &Host) -> io::Result<Fields> {
        // A relative path is stamped in the working folder, so that is no part of the request.
        let request = format!("{:?}", (&host.library_path, &host.callers, &host.loaded));
        let tool = env::current_exe()?;
        let request = [name, request.as_ref(), tool.as_ref()].map(OsStr::as_bytes);
        let mut file = self.cache.index(&request)?;
        let mut entry = Fields::default();
        file.read_to_end(&mut entry.0)?;
        let stored = Vec::from_iter(entry.all(STORED).map(Path::new));
        let is_current = entry.first(STAMP) == Some(stamp(&entry, host).0.as_ref());
        if is_current && self.cache.holds(&stored)? {
            return Ok(entry);
        }

        let start = SystemTime::now();
        let made = stand_in(name, host, &self.options, &self.cache).map_err(io::Error::other)?;
        let mut entry = Fields::default();
        entry.add(COPY, made.path);
        entry.add(STORED, made.stored);
        entry.add(CONSULTED, made.consulted.iter().chain([&tool]));
        let notes = made.unguarded.iter();
        entry.add(NOTE, notes.map(|(path, why)| refusal(path.as_ref(), why)));
        let (stamp, last_change) = stamp(&entry, host);
        if last_change + CLOCK_TICK < start {
            entry.add(STAMP, [stamp]);
            file.set_len(0)?;
            file.write_all(&entry.0)?;
            self.cache.note_growth();
        }
        Ok(entry)
    }
}

pub fn refusal(name: &OsStr, why: &str) -> String {
    format!("{} is not guarded: {why}", shown(name))
}

/// Differs once anything that was consulted has changed. Also gives the time of the last change.
fn stamp(entry: &Fields, host: &Host) -> (String, SystemTime) {
    let state = |path: &OsStr| {
        let file = fs::metadata(host.working_folder.join(path)).ok()?;
        let changed = Duration::new(file.ctime().max(0) as u64, file.ctime_nsec() as u32);
        Some((changed, file.dev(), file.ino(), file.len()))
    };
    let states = Vec::from_iter(entry.all(CONSULTED).map(state));
    let last_change = states.iter().flatten().map(|it| it.0).max();
    (
        digest(&[format!("{states:?}").as_bytes()]),
        UNIX_EPOCH + last_change.unwrap_or_default(),
    )
}
