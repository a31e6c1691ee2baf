//! The files of `scripts/extract` that page reads and browsing snapshots share.

/// Expands to their concatenated source.
macro_rules! include_text_extractor {
    () => {
        concat!(
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/extract/visibility.js")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/extract/walk.js")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/extract/code.js")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/extract/formulas.js")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/extract/inline.js")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/extract/markers.js")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/extract/text_writer.js")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/extract/text.js")),
            include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/extract/items.js")),
        )
    };
}

pub(crate) use include_text_extractor;
