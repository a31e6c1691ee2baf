//! A run's record: its journal while it runs, and its archive on disk.

pub(crate) mod archive;
pub(crate) mod journal;
