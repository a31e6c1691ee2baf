//! The sites of a session manifest, and their files.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use tempfile::TempDir;

use super::network::render_tracker_tags;
use crate::manifest;

pub(super) const PAGE_COUNT: usize = 3;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SiteEntry {
    /// The arguments of `infra/unpack-site.sh`.
    packages: Vec<String>,
    /// The directory to serve, relative to the unpacked packages.
    #[serde(default)]
    root: PathBuf,
    /// The URL path that `pages` are relative to.
    #[serde(default)]
    base_path: String,
    /// Whether the modelled trackers are inserted into `pages`.
    #[serde(default)]
    has_trackers: bool,
    /// The content of additional files, by their path relative to `root`.
    #[serde(default)]
    files: BTreeMap<PathBuf, String>,
    pages: [Page; PAGE_COUNT],
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Page {
    path: String,
    /// Text from one line near the start of the page's content.
    pub(super) start: String,
    /// Text from one line near the end of the page's content.
    pub(super) end: String,
}

pub(super) struct Site {
    pub(super) name: String,
    pub(super) pages: [Page; PAGE_COUNT],
    pub(super) root_directory: PathBuf,
    /// Its files take precedence over those of `root_directory`.
    pub(super) overlay_directory: TempDir,
    base_path: String,
}

impl Site {
    async fn from_entry(name: String, entry: SiteEntry) -> Self {
        let SiteEntry { packages, root, base_path, has_trackers, mut files, pages } = entry;
        let root_directory = manifest::unpack_packages(&name, &packages).await.join(root);
        for page in pages.iter().filter(|_| has_trackers) {
            let path = Path::new(base_path.trim_start_matches('/')).join(&page.path);
            let html = fs::read_to_string(root_directory.join(&path))
                .unwrap_or_else(|error| panic!("{name}: {}: {error}", path.display()));
            assert!(html.contains("</head>"), "{name}: {} has no </head> for the trackers", path.display());
            files.insert(path, html.replacen("</head>", &format!("{}</head>", render_tracker_tags()), 1));
        }
        let overlay_directory = TempDir::new().unwrap();
        for (relative_path, content) in files {
            assert!(relative_path.is_relative(), "{name}: {} is not relative", relative_path.display());
            let path = overlay_directory.path().join(relative_path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        Self { name, pages, root_directory, overlay_directory, base_path }
    }

    /// Each round has its own registrable domain, so that no cache or warm site carries over from an earlier one.
    pub(super) fn build_host_name(&self, round_index: usize) -> String {
        format!("{}-{round_index}.test", self.name)
    }

    pub(super) fn build_url(&self, round_index: usize, page: &Page) -> String {
        format!("http://{}{}/{}", self.build_host_name(round_index), self.base_path, page.path)
    }
}

pub(super) async fn load_sites(manifest_path: &Path) -> Vec<Site> {
    let mut sites = Vec::new();
    for (name, entry) in manifest::load_sites(manifest_path) {
        sites.push(Site::from_entry(name, entry).await);
    }
    sites
}
