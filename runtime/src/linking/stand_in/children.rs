//! Has every way of starting a program start its guarded copy.
//!
//! Without an answer, as for a program that does not exist, a call goes ahead as it was made.

use core::ffi::{CStr, c_char, c_int, c_void};

use weavec_loader::follow::Tag;

use super::question::{self, Question, Texts};
use super::{Setting, diversions};

pub static SOCKET: Setting = Setting::new();

unsafe extern "C" {
    static environ: Texts;
}

/// glibc's `posix_spawn_file_actions_t`, as far as it is used.
#[repr(C)]
pub struct Actions {
    allocated: c_int,
    used: c_int,
    all: *const Action,
}

#[repr(C)]
struct Action {
    kind: c_int,
    path: *const c_char,
    rest: [usize; 2],
}

const CHDIR: c_int = 3;
const FCHDIR: c_int = 4;

#[derive(Clone, Copy)]
struct Launch {
    program: *const c_char,
    arguments: Texts,
    variables: Texts,
}

impl Launch {
    /// Calls `start` with what to run instead. `actions` may be null.
    ///
    /// # Safety
    /// All is as `posix_spawn` requires.
    unsafe fn guarded<T>(
        self,
        searches: bool,
        actions: *const Actions,
        start: impl FnOnce(Self) -> T,
    ) -> Option<T> {
        let question = Question::begin(SOCKET.get()?)?;
        // SAFETY: as the caller promises.
        unsafe {
            let program = CStr::from_ptr(self.program.as_ref()?).to_bytes();
            question.add(Tag::Program, program)?;
            question.add_all(Tag::Argument, self.arguments)?;
            question.add_all(Tag::Variable, self.variables)?;
            if searches {
                let mut variables = question::each(environ);
                let path = variables.find_map(|it| it.to_bytes().strip_prefix(b"PATH="));
                question.add(Tag::SearchPath, path.unwrap_or(b"/bin:/usr/bin"))?;
            }
            for index in 0..actions.as_ref().map_or(0, |it| it.used as usize) {
                let action = &*(*actions).all.add(index);
                match action.kind {
                    CHDIR => question.add(Tag::Folder, CStr::from_ptr(action.path).to_bytes())?,
                    // No path is known for that folder, so nothing is to be found in it.
                    FCHDIR => question.add(Tag::Folder, b"/dev/null")?,
                    _ => {}
                }
            }
        }
        question.ask(|mut answer| {
            Some(start(Self {
                program: answer.text(Tag::Program)?.as_ptr(),
                arguments: answer.list(Tag::Argument)?,
                variables: answer.list(Tag::Variable)?,
            }))
        })
    }

    /// # Safety
    /// All is as `execve` requires.
    unsafe fn exec(self, searches: bool) -> c_int {
        let function = [former::execve(), former::execvpe()][usize::from(searches)];
        // SAFETY: as the caller promises.
        unsafe {
            let start = |it: Self| function(it.program, it.arguments, it.variables);
            (self.guarded(searches, core::ptr::null(), start)).unwrap_or_else(|| start(self))
        }
    }
}

/// Calls `start` with a command that has a guarded shell run `command`.
///
/// # Safety
/// `command` is null or a C string.
unsafe fn in_shell<T>(command: *const c_char, start: impl Fn(*const c_char) -> T) -> T {
    // SAFETY: as the caller promises.
    let guarded = || unsafe {
        let question = Question::begin(SOCKET.get()?)?;
        question.add(Tag::Command, CStr::from_ptr(command.as_ref()?).to_bytes())?;
        question.add_all(Tag::Variable, environ)?;
        question.ask(|answer| Some(start(answer.text(Tag::Command)?.as_ptr())))
    };
    guarded().unwrap_or_else(|| start(command))
}

diversions! {
    fn execve(program: *const c_char, arguments: Texts, variables: Texts) -> c_int {
        Launch { program, arguments, variables }.exec(false)
    }
    fn execvpe(program: *const c_char, arguments: Texts, variables: Texts) -> c_int {
        Launch { program, arguments, variables }.exec(true)
    }
    fn posix_spawn(id: *mut c_int, program: *const c_char, actions: *const Actions, attributes: *const c_void, arguments: Texts, variables: Texts) -> c_int {
        let start = |it: Launch| former::posix_spawn()(id, it.program, actions, attributes, it.arguments, it.variables);
        let asked = Launch { program, arguments, variables };
        asked.guarded(false, actions, start).unwrap_or_else(|| start(asked))
    }
    fn posix_spawnp(id: *mut c_int, program: *const c_char, actions: *const Actions, attributes: *const c_void, arguments: Texts, variables: Texts) -> c_int {
        let start = |it: Launch| former::posix_spawnp()(id, it.program, actions, attributes, it.arguments, it.variables);
        let asked = Launch { program, arguments, variables };
        asked.guarded(true, actions, start).unwrap_or_else(|| start(asked))
    }
    fn system(command: *const c_char) -> c_int {
        in_shell(command, |command| former::system()(command))
    }
    fn popen(command: *const c_char, mode: *const c_char) -> *mut c_void {
        in_shell(command, |command| former::popen()(command, mode))
    }
}

/// The forms of `exec` that are written with the others.
pub mod listing {
    use core::sync::atomic::AtomicUsize;

    use super::*;

    unsafe extern "C" fn execv(program: *const c_char, arguments: Texts) -> c_int {
        // SAFETY: as for the C function.
        unsafe { execve(program, arguments, environ) }
    }

    unsafe extern "C" fn execvp(program: *const c_char, arguments: Texts) -> c_int {
        // SAFETY: as for the C function.
        unsafe { execvpe(program, arguments, environ) }
    }

    /// The variables follow the null pointer that ends the arguments.
    unsafe extern "C" fn exec_trailing(program: *const c_char, arguments: Texts) -> c_int {
        // SAFETY: as for `execle`.
        unsafe {
            let variables = *arguments.add(question::each(arguments).count() + 1);
            execve(program, arguments, variables.cast())
        }
    }

    /// Defines `$name`, which gives `$target` all its arguments but the first as an array: those
    /// in registers go right below those on the stack.
    macro_rules! gathering {
        ($name:ident, $target:ident) => {
            #[unsafe(naked)]
            unsafe extern "C" fn $name() {
                #[cfg(target_arch = "x86_64")]
                core::arch::naked_asm!(
                    "pop rax",
                    ".irp register, r9, r8, rcx, rdx, rsi, rax",
                    "push \\register",
                    ".endr",
                    "lea rsi, [rsp + 8]",
                    "call {}",
                    "pop rcx",
                    "add rsp, 40",
                    "push rcx",
                    "ret",
                    sym $target,
                );
                #[cfg(target_arch = "aarch64")]
                core::arch::naked_asm!(
                    "stp x30, x1, [sp, #-64]!",
                    "stp x2, x3, [sp, #16]",
                    "stp x4, x5, [sp, #32]",
                    "stp x6, x7, [sp, #48]",
                    "add x1, sp, #8",
                    "bl {}",
                    "ldr x30, [sp], #64",
                    "ret",
                    sym $target,
                );
            }
        };
    }
    gathering!(execl, execv);
    gathering!(execlp, execvp);
    gathering!(execle, exec_trailing);

    pub fn diversions() -> impl Iterator<Item = super::super::Diversion> {
        static UNUSED: AtomicUsize = AtomicUsize::new(0);
        let all = [
            ("execv", execv as *const ()),
            ("execvp", execvp as _),
            ("execl", execl as _),
            ("execlp", execlp as _),
            ("execle", execle as _),
        ];
        all.into_iter().map(|(name, it)| (name, it.addr(), &UNUSED))
    }
}
