//! Has `dlopen` load guarded copies.

use alloc::boxed::Box;
use alloc::ffi::CString;
use alloc::vec::Vec;
use core::ffi::CStr;

use object::elf::DT_SONAME;
use weavec_loader::follow::Tag;

use super::Setting;
use super::question::Question;
use crate::linking::copies::for_each_module;
use crate::module::Module;
use crate::os::Lock;

pub static SOCKET: Setting = Setting::new();
pub static LIBRARY_PATH: Setting = Setting::new();

/// The path of a guarded copy of what the code at `caller` opens by `name`, if it is to have one.
pub fn guarded_plugin(name: &CStr, caller: usize) -> Option<&'static CStr> {
    let question = Question::begin(SOCKET.get()?)?;
    question.add(Tag::Library, name.to_bytes())?;
    let search_path = LIBRARY_PATH.get().unwrap_or_default();
    question.add(Tag::SearchPath, search_path.to_bytes())?;

    let program = Module::program()?;
    let library = Module::at(caller).filter(|&module| module != program);
    for module in [program].into_iter().chain(library) {
        question.add(Tag::Caller, module.path().to_bytes())?;
    }
    let mut loaded = Vec::new();
    for_each_module(&mut |module| {
        let soname = module.dynamic_text(DT_SONAME.0 as u32).unwrap_or_default();
        loaded.push((module.path(), CString::from(soname), module.real_path()));
    });
    for (path, soname, real_path) in loaded {
        question.add(Tag::Loaded, path.to_bytes())?;
        question.add(Tag::Soname, soname.to_bytes())?;
        question.add(Tag::RealPath, real_path.to_bytes())?;
    }
    question.ask(|answer| answer.text(Tag::Library).map(kept))
}

/// The path must outlast the call of `dlopen`, which does not return here.
fn kept(path: &CStr) -> &'static CStr {
    static PATHS: Lock<Vec<&'static CStr>> = Lock::new(Vec::new());
    let mut paths = PATHS.lock();
    let known = paths.iter().copied().find(|&known| known == path);
    known.unwrap_or_else(|| {
        let path = Box::<CStr>::leak(path.into());
        paths.push(path);
        path
    })
}
