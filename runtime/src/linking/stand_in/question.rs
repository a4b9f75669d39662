//! Asks `weavec-run` something. Nothing here allocates, since a child of `vfork` asks too.

use core::ffi::{CStr, c_char};
use core::{ptr, slice};

use weavec_loader::follow::{Tag, fields};

use crate::os::{self, Connection, memory};

/// A list of C strings that a null pointer ends. It may itself be null.
pub type Texts = *const *const c_char;

/// A longer answer gets a mapping, which a child of `vfork` leaves behind in its parent.
const WORDS_ON_STACK: usize = 1024;

pub struct Question(Connection);

pub struct Answer<'a> {
    message: &'a [u8],
    /// Room for a pointer to each field, and for the ends of two lists.
    room: &'a mut [*const c_char],
}

impl Question {
    pub fn begin(socket: &CStr) -> Option<Self> {
        let question = Self(Connection::to(socket)?);
        let mut folder = [0; libc::PATH_MAX as usize];
        question.add(Tag::Folder, os::working_folder(&mut folder).unwrap_or(b"/"))?;
        Some(question)
    }

    pub fn add(&self, tag: Tag, text: &[u8]) -> Option<()> {
        [&[tag as u8], text, &[0]]
            .into_iter()
            .try_for_each(|bytes| self.0.send(bytes))
    }

    /// # Safety
    /// `texts` is as its type says.
    pub unsafe fn add_all(&self, tag: Tag, texts: Texts) -> Option<()> {
        // SAFETY: as the caller promises.
        unsafe { each(texts) }.try_for_each(|text| self.add(tag, text.to_bytes()))
    }

    pub fn ask<T>(self, take: impl FnOnce(Answer<'_>) -> Option<T>) -> Option<T> {
        self.0.finish_sending()?;
        let mut header = [0; 4];
        self.0.receive(&mut header)?;
        let size = u32::from_ne_bytes(header) as usize;
        let text_words = size.div_ceil(size_of::<usize>());
        let mut on_stack = [ptr::null(); WORDS_ON_STACK];
        // A field has two bytes or more. Few are that short, so the stack is tried with less room.
        let is_short = text_words < WORDS_ON_STACK * 3 / 4;
        let words = text_words + size / 2 + 2;
        let bytes = words * size_of::<usize>();
        let mut mapping = None;
        let mut map = || {
            let start = *mapping.insert(memory::map_stack(bytes)?);
            // SAFETY: it was just mapped, with this size.
            Some(unsafe { slice::from_raw_parts_mut(start as *mut *const c_char, words) })
        };
        let result = (|| {
            let buffer = if is_short { &mut on_stack[..] } else { map()? };
            let (text, mut room) = buffer.split_at_mut(text_words);
            // SAFETY: those words hold this many bytes.
            let message = unsafe { slice::from_raw_parts_mut(text.as_mut_ptr().cast(), size) };
            self.0.receive(message)?;
            drop(self);
            if message.iter().filter(|&&byte| byte == 0).count() + 2 > room.len() {
                room = map()?;
            }
            take(Answer { message, room })
        })();
        // SAFETY: the answer is gone.
        mapping.inspect(|&start| _ = unsafe { memory::unmap_at(start, bytes) });
        result
    }
}

impl<'a> Answer<'a> {
    pub fn text(&self, tag: Tag) -> Option<&'a CStr> {
        let text = fields(self.message, tag as u8).next()?;
        // SAFETY: a zero byte follows each field.
        Some(unsafe { CStr::from_ptr(text.as_ptr().cast()) })
    }

    /// At most two lists can be taken.
    pub fn list(&mut self, tag: Tag) -> Option<Texts> {
        let start = self.room.as_ptr();
        let texts = fields(self.message, tag as u8).map(|text| text.as_ptr().cast());
        for text in texts.chain([ptr::null()]) {
            *self.room.split_off_first_mut()? = text;
        }
        Some(start)
    }
}

/// # Safety
/// `texts` is as its type says, and outlives the result.
pub unsafe fn each<'a>(texts: Texts) -> impl Iterator<Item = &'a CStr> {
    // SAFETY: as the caller promises.
    (0..).map_while(move |index| unsafe {
        texts.as_ref()?;
        Some(CStr::from_ptr((*texts.add(index)).as_ref()?))
    })
}
