//! The heap as a value.
