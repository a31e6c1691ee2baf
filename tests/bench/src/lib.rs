//! Shared code of the benchmarks and the trainer of the main-content model.

pub mod labelled_pages;
