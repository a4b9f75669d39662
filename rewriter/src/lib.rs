//! The rewriting pipeline.
