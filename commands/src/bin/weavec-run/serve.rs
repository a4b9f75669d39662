//! Answers guarded processes that are about to open a library or to start a program.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;

use weavec_loader::follow::Tag;
use weavec_rewrite::{Host, Loaded};

use crate::fields::Fields;
use crate::guard::{Guard, refusal};
use crate::launch::Launch;

pub struct Server {
    pub guard: Guard,
    /// The variables of this run, which a child gets even if its parent dropped them.
    pub settings: Vec<(String, Option<OsString>)>,
}

impl Server {
    /// Serves until the process ends.
    pub fn start(self: Arc<Self>, listener: UnixListener) {
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let server = self.clone();
                // A process that has gone needs no answer.
                thread::spawn(move || _ = server.answer(stream));
            }
        });
    }

    fn answer(&self, mut stream: UnixStream) -> io::Result<()> {
        let (mut question, mut answer) = (Fields::default(), Fields::default());
        stream.read_to_end(&mut question.0)?;
        let all = |tag: Tag| question.all(tag as u8);
        let first = |tag: Tag| all(tag).next();
        let folder = PathBuf::from_iter(all(Tag::Folder));
        let launch = |program: &OsStr| Launch {
            program: program.into(),
            arguments: all(Tag::Argument).map(Into::into).collect(),
            variables: all(Tag::Variable).map(Into::into).collect(),
            folder: folder.clone(),
        };
        if let Some(name) = first(Tag::Library).filter(|name| !name.is_empty()) {
            let loaded = all(Tag::Loaded)
                .zip(all(Tag::Soname))
                .zip(all(Tag::RealPath));
            let loaded = loaded.map(|((original, soname), path)| Loaded {
                original: folder.join(original),
                soname: soname.into(),
                path: path.into(),
            });
            let host = Host {
                library_path: first(Tag::SearchPath).unwrap_or_default().into(),
                callers: all(Tag::Caller).map(|path| folder.join(path)).collect(),
                loaded: loaded.collect(),
                working_folder: folder.clone(),
            };
            let copy = is_public(name).then(|| self.guard.copy_if_possible(name, &host));
            answer.add(Tag::Library as u8, copy.flatten());
        } else if let Some(command) = first(Tag::Command) {
            let shell = self.guarded(launch("/bin/sh".as_ref()), None);
            let line = shell.map(|shell| self.shell_line(&shell, command));
            answer.add(Tag::Command as u8, line);
        } else if let Some(program) = first(Tag::Program)
            && let Some(launch) = self.guarded(launch(program), first(Tag::SearchPath))
        {
            answer.add(Tag::Program as u8, [launch.program]);
            answer.add(Tag::Argument as u8, launch.arguments);
            answer.add(Tag::Variable as u8, launch.variables);
        }
        stream.write_all(&[&(answer.0.len() as u32).to_ne_bytes(), &answer.0[..]].concat())
    }

    /// `None` if it would fail.
    fn guarded(&self, mut asked: Launch, folders: Option<&OsStr>) -> Option<Launch> {
        asked.set(&self.settings);
        if !is_public(asked.program.as_ref()) {
            return Some(asked);
        }
        let mut launch = asked.clone();
        folders.map_or(Ok(()), |it| launch.search(it)).ok()?;
        launch.interpret().ok()?;
        let path = launch.path();
        if let Err(why) = launch.ensure_unprivileged() {
            self.guard.say_once(refusal(path.as_ref(), &why).as_ref());
            return Some(asked);
        }
        let copy = self.guard.copy_if_possible(path.as_ref(), &launch.host());
        Some(copy.map_or(asked, |program| Launch { program, ..launch }))
    }

    /// Has any shell hand `command` over to `shell`.
    fn shell_line(&self, shell: &Launch, command: &OsStr) -> OsString {
        let quoted = |text: &OsStr| {
            let pieces = Vec::from_iter(text.as_bytes().split(|&byte| byte == b'\''));
            [b"'", &pieces.join(&br"'\''"[..])[..], b"' "].concat()
        };
        let mut line = Vec::new();
        for (name, value) in &self.settings {
            if let Some(value) = value {
                line.extend([name.as_bytes(), b"=", &quoted(value)].concat());
            }
        }
        let (shell, command) = (quoted(shell.program.as_ref()), quoted(command));
        line.extend([b"exec ", &shell[..], b"-c -- ", &command, b"sh"].concat());
        OsString::from_vec(line)
    }
}

/// Whether a path means the same file to this process as to the one that asks.
fn is_public(path: &OsStr) -> bool {
    let private = ["/proc/", "/dev/fd/", "/dev/stdin"];
    !(private.iter()).any(|start| path.as_bytes().starts_with(start.as_bytes()))
}
