//! The items and errors of sitemap parsing.

#[derive(Clone, Copy, Debug)]
pub(crate) enum SitemapItem<'a> {
    Page {
        url: &'a str,
        title: &'a str,
    },
    /// An `hreflang` version of a page. `language` is the primary subtag.
    Alternate {
        url: &'a str,
        language: &'a str,
    },
    Sitemap(&'a str),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SitemapError {
    /// Often a page that the site serves at every path.
    NotASitemap,
    Malformed,
    TooLarge,
}
