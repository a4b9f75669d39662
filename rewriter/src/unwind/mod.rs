//! Unwind and exception tables: reading the input's, and writing those of the copies.

mod exceptions;
mod read;
mod rows;
mod write;

pub use exceptions::ExceptionTable;
pub use read::{Frame, Frames};
pub use rows::{Rows, Steps};
pub use write::{FrameCopy, FrameWriter};

type Bytes<'a> = gimli::EndianSlice<'a, gimli::LittleEndian>;

fn bytes(data: &[u8]) -> Bytes<'_> {
    Bytes::new(data, gimli::LittleEndian)
}
