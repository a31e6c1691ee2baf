//! What a reply with only the main content says about the rest of the page.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::UntrustedText;

/// What a page states about itself. A field that it does not state is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PageMetadata {
    pub author: UntrustedText,
    pub published: UntrustedText,
    pub modified: UntrustedText,
    pub language: UntrustedText,
}

/// A kind of text that is not main content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BoilerplateKind {
    Navigation,
    Header,
    Footer,
    SideColumn,
    Overlay,
    Comments,
    Controls,
    Links,
    OtherText,
}

impl fmt::Display for BoilerplateKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Navigation => "navigation",
            Self::Header => "the header",
            Self::Footer => "the footer",
            Self::SideColumn => "side columns",
            Self::Overlay => "overlays",
            Self::Comments => "comments or reviews",
            Self::Controls => "forms and buttons",
            Self::Links => "links",
            Self::OtherText => "other text",
        })
    }
}
