//! Manifests of real sites, and the packages of those sites in the tool cache.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use porthole_tests::get_repository_path;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use tokio::process::Command;

use crate::is_name_selected;

/// Returns every site of the manifest at `path`, by name.
pub(crate) fn parse_sites<Site: DeserializeOwned>(path: &Path) -> BTreeMap<String, Site> {
    let source = fs::read_to_string(path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
    toml::from_str(&source).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
}

/// Returns the sites of the manifest at `path` that the `SITES` environment variable selects, by name.
pub(crate) fn load_sites<Site: DeserializeOwned>(path: &Path) -> BTreeMap<String, Site> {
    let mut sites = parse_sites(path);
    let site_names: Vec<_> = sites.keys().cloned().collect();
    sites.retain(|name, _| is_name_selected("SITES", name, &site_names));
    sites
}

/// Returns the same directory as `infra/with.sh` uses.
fn get_tool_cache_directory() -> PathBuf {
    env::var_os("PORTHOLE_TOOL_CACHE").map_or_else(
        || {
            env::var_os("XDG_CACHE_HOME")
                .map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from)
                .join("porthole")
        },
        PathBuf::from,
    )
}

pub(crate) fn compute_cache_key(text: &str) -> String {
    let hash = Sha256::digest(text).iter().take(6).fold(0_u64, |hash, &byte| (hash << 8) | u64::from(byte));
    format!("{hash:012x}")
}

pub(crate) fn get_cache_directory(site_name: &str, version: &str) -> PathBuf {
    get_tool_cache_directory().join(format!("fidelity/{site_name}-{}", compute_cache_key(version)))
}

/// Unpacks `packages` unless they are in the cache. Returns their directory, a child of the site's cache directory.
pub(crate) async fn unpack_packages(site_name: &str, packages: &[String]) -> PathBuf {
    let version = packages.join(" ");
    let cache_directory = get_cache_directory(site_name, &version);
    let files_directory = cache_directory.join("files");
    if !files_directory.join(".complete").exists() {
        eprintln!("set-up: unpacking {site_name} into {}", files_directory.display());
        fs::remove_dir_all(&cache_directory).ok();
        let mut command = Command::new(get_repository_path("infra/unpack-site.sh"));
        let status = command.arg(&files_directory).args(packages).status().await.unwrap();
        assert!(status.success(), "could not unpack {version}");
    }
    files_directory
}
