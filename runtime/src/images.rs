//! The guarded images in this process.

pub fn init() {}
