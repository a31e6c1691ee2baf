//! A browser profile: the directory in which a runtime's cookies and storage persist between runs.

use std::{
    collections::HashSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use porthole_wire::{Id, JobError};
use rustix::{
    io::Errno,
    process::{Pid, test_kill_process},
};
use serde_json::{Value, json};

use super::record::{
    archive,
    archive::{create_private_directory, report_disk_error},
};
use crate::{
    cdp::{CdpSession, commands::UntypedCommand},
    chromium::ScratchDirectory,
    settings::Settings,
};

/// The node's copy of the cookies. Chromium discards session cookies on exit, and flushes the others only twice a
/// minute.
const COOKIES_FILE_NAME: &str = "porthole-cookies.json";
/// Chromium's own cookie database. Its path depends on the platform and the version.
const COOKIE_DATABASES: [&str; 2] = ["Default/Cookies", "Default/Network/Cookies"];
/// Chromium's profile lock: a symbolic link to `<host name>-<pid>`.
const SINGLETON_LOCK: &str = "SingletonLock";
/// A symbolic link into the temporary directory of the browser that holds `SINGLETON_LOCK`.
const SINGLETON_SOCKET: &str = "SingletonSocket";

pub(super) struct BrowserProfile {
    pub(super) directory: PathBuf,
    /// The operating system releases the lock when this process exits.
    lock_file: File,
}

/// Whether a running browser on this host that no node launched holds the lock of the profile in `directory`.
fn is_locked_by_external_browser(directory: &Path) -> bool {
    let find_lock_holder = || {
        let target = fs::read_link(directory.join(SINGLETON_LOCK)).ok()?;
        let (host_name, pid) = target.to_str()?.rsplit_once('-')?;
        Pid::from_raw(pid.parse::<u32>().ok()?.try_into().ok()?)
            .filter(|_| sysinfo::System::host_name().is_ok_and(|local_name| local_name == host_name))
    };
    // The pid in the lock of a node's crashed browser may have been reused, as after a container's restart.
    let is_launched_by_node = fs::read_link(directory.join(SINGLETON_SOCKET))
        .is_ok_and(|socket| ScratchDirectory::is_scratch_path(&socket));
    !is_launched_by_node && find_lock_holder().is_some_and(|pid| test_kill_process(pid) != Err(Errno::SRCH))
}

/// The attributes by which one cookie overwrites another.
fn get_cookie_key(cookie: &Value) -> [String; 4] {
    ["name", "domain", "path", "partitionKey"].map(|attribute| cookie[attribute].to_string())
}

async fn fetch_cookies(browser: &CdpSession) -> Result<Vec<Value>, JobError> {
    #[derive(serde::Deserialize)]
    struct CookieList {
        cookies: Vec<Value>,
    }
    let CookieList { cookies } = browser.call(UntypedCommand("Storage.getCookies", json!({}))).await?;
    Ok(cookies)
}

fn parse_cookies(json: io::Result<Vec<u8>>) -> Option<Vec<Value>> {
    serde_json::from_slice(&json.ok()?).ok()
}

/// Removes a cookie database that is not newer than a valid `COOKIES_FILE_NAME`, as after a crash. Call it before the
/// launch, which writes to the database and would make its stale content look newer.
fn remove_stale_cookie_databases(directory: &Path) -> io::Result<()> {
    if parse_cookies(fs::read(directory.join(COOKIES_FILE_NAME))).is_none() {
        return Ok(());
    }
    let get_modified_time = |name| fs::metadata(directory.join(name)).and_then(|file| file.modified());
    let saved_time = get_modified_time(COOKIES_FILE_NAME)?;
    COOKIE_DATABASES
        .into_iter()
        .filter(|database| get_modified_time(database).is_ok_and(|time| time <= saved_time))
        .try_for_each(|database| fs::remove_file(directory.join(database)))
}

impl BrowserProfile {
    pub(super) fn get_directory(settings: &Settings, id: &Id) -> PathBuf {
        settings.data_directory.join("profiles").join(id.as_str())
    }

    pub(super) fn acquire(directory: PathBuf) -> Result<Self, JobError> {
        create_private_directory(&directory)?;
        let lock_file = File::create(directory.join("porthole.lock")).map_err(report_disk_error)?;
        lock_file.try_lock().map_err(|_| JobError::ProfileInUse)?;
        if is_locked_by_external_browser(&directory) {
            return Err(JobError::ProfileInUse);
        }
        // A stale lock names a host, and would prevent the browser from starting after a crash and a move to another
        // host.
        fs::remove_file(directory.join(SINGLETON_LOCK)).ok();
        remove_stale_cookie_databases(&directory).map_err(report_disk_error)?;
        Ok(Self { directory, lock_file })
    }

    pub(super) fn release(&self) {
        self.lock_file.unlock().ok();
    }

    pub(super) async fn delete(self) -> Result<(), JobError> {
        archive::remove_directory(&self.directory).await
    }

    pub(super) async fn save_cookies(&self, browser: &CdpSession) {
        if let Ok(cookies) = fetch_cookies(browser).await {
            archive::write_atomically(
                &self.directory.join(COOKIES_FILE_NAME),
                Value::from(cookies).to_string().into(),
            )
            .await;
        }
    }

    /// Adds the cookies of `COOKIES_FILE_NAME` that the browser's database lacks. A missing persistent cookie counts as
    /// a sign-out only if the database still has another saved cookie of its domain: Chromium discards all the cookies
    /// of a site when it cannot decrypt one, and a new or copied database may never have had them.
    pub(super) async fn restore_cookies(&self, browser: &CdpSession) -> Result<(), JobError> {
        let Some(saved_cookies) =
            parse_cookies(tokio::fs::read(self.directory.join(COOKIES_FILE_NAME)).await)
        else {
            return Ok(());
        };
        let existing_keys: HashSet<_> = fetch_cookies(browser).await?.iter().map(get_cookie_key).collect();
        let (existing_cookies, mut cookies): (Vec<_>, Vec<_>) =
            saved_cookies.into_iter().partition(|cookie| existing_keys.contains(&get_cookie_key(cookie)));
        let intact_domains: HashSet<_> =
            existing_cookies.iter().map(|cookie| cookie["domain"].as_str()).collect();
        cookies.retain(|cookie| {
            cookie["session"] == true || !intact_domains.contains(&cookie["domain"].as_str())
        });
        // One command per cookie, because Chromium rejects a whole list if one cookie is invalid.
        let set_cookie = |cookie| {
            browser.call_ignoring_result(UntypedCommand("Storage.setCookies", json!({ "cookies": [cookie] })))
        };
        futures::future::join_all(cookies.into_iter().map(set_cookie)).await;
        // The launch made the database newer, though it lacks the restored cookies until its next flush.
        self.save_cookies(browser).await;
        Ok(())
    }
}
