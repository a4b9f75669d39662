//! Unwind and exception tables: reading the input's, and writing those of the copies.

mod exceptions;
mod read;
mod relocate;
mod rows;
mod trace;
mod write;

pub use exceptions::ExceptionTable;
pub use read::{Frame, Frames, Rules};
pub use relocate::relocate;
pub use rows::{Rows, Steps};
pub use trace::{Body, Trace};
pub use write::{FrameCopy, FrameWriter};

type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

fn bytes(data: &[u8]) -> Bytes<'_> {
    Bytes::new(data, gimli::LittleEndian)
}
