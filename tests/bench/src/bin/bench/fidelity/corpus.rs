//! The sites to compare: their manifest, their files in the tool cache, and their loopback servers.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use porthole_tests::fixtures::mock_site::MockSite;
use serde::Deserialize;
use tower_http::services::ServeDir;

use crate::manifest::{self, compute_cache_key};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Site {
    /// The arguments of `infra/unpack-site.sh`. Without any, `root` is relative to the manifest's directory.
    #[serde(default)]
    packages: Vec<String>,
    /// The directory to serve, relative to the unpacked packages.
    #[serde(default)]
    root: PathBuf,
    /// The URL path that `pages` are relative to.
    #[serde(default)]
    base_path: String,
    pub(super) pages: Vec<String>,
}

/// Returns the sites of the manifest at `path`, by name.
pub(super) fn load_manifest(path: &Path) -> BTreeMap<String, Site> {
    let mut sites: BTreeMap<String, Site> = manifest::load_sites(path);
    for site in sites.values_mut().filter(|site| site.packages.is_empty()) {
        site.root = path.parent().unwrap().join(&site.root).canonicalize().expect("`root` does not exist");
    }
    sites
}

/// A site that is served on its own port until it is dropped.
pub(super) struct ServedSite {
    server: MockSite,
    base_path: String,
    cache_directory: PathBuf,
}

impl ServedSite {
    /// Unpacks the packages of `site` unless they are in the cache.
    pub(super) async fn start(name: &str, site: &Site) -> Self {
        let (cache_directory, files_directory) = if site.packages.is_empty() {
            (manifest::get_cache_directory(name, &site.root.display().to_string()), PathBuf::new())
        } else {
            let files_directory = manifest::unpack_packages(name, &site.packages).await;
            (files_directory.parent().unwrap().to_owned(), files_directory)
        };
        let (server, files) = (MockSite::start(), ServeDir::new(files_directory.join(&site.root)));
        server.add_route("/*", axum::routing::any_service(files));
        Self { server, base_path: site.base_path.clone(), cache_directory }
    }

    pub(super) fn build_url(&self, page: &str) -> String {
        self.server.build_url(&format!("{}/{page}", self.base_path))
    }

    /// The number in `views-1` must be incremented when the capture changes what it writes.
    pub(super) fn get_view_directory(&self, page: &str) -> PathBuf {
        self.cache_directory.join("views-1").join(compute_cache_key(&format!("{}/{page}", self.base_path)))
    }
}
