//! Text from the web: its type, redaction, tokenizing and relevance scoring.

pub(crate) mod note_detail;
pub(crate) mod redact;
pub(crate) mod relevance;
pub(crate) mod surrogates;
pub(crate) mod untrusted;
pub(crate) mod words;
