//! Logins from Bitwarden, through its `bw` command.

use std::process::{Command, Stdio};

use anyhow::{Context, ensure};
use porthole_gateway::Settings;
use porthole_wire::{
    SiteSecret,
    settings::{SettingsReader, split_list},
};
use serde_json::Value;

const BITWARDEN_SETTING: &str = "PORTHOLE_BITWARDEN";

/// Adds the logins of the items in `PORTHOLE_BITWARDEN`. If there is only one item, calls do not have to name it.
pub(crate) fn add_logins(gateway: &mut Settings, settings: &mut SettingsReader<'_>) {
    let list = settings.read_string(BITWARDEN_SETTING).unwrap_or_default();
    for item in split_list(&list) {
        let name = (split_list(&list).count() > 1).then_some(item);
        match fetch_logins(item) {
            Ok(logins) => logins.into_iter().for_each(|login| gateway.add_secret(name, login)),
            Err(error) => settings.reject(BITWARDEN_SETTING, format!("names {item}, which {error:#}")),
        }
    }
}

/// Returns the user name and the password of `item`, for each of its web URLs.
fn fetch_logins(item: &str) -> anyhow::Result<Vec<SiteSecret>> {
    let output =
        Command::new("bw").args(["--nointeraction", "get", "item", "--", item]).stdin(Stdio::null()).output();
    let output = output.context("cannot be read, since bw does not run")?;
    let item_json: Value = serde_json::from_slice(&output.stdout)
        .ok()
        .context("bw did not return. Check the name, and that BW_SESSION unlocks the vault")?;
    let urls =
        item_json["login"]["uris"].as_array().into_iter().flatten().filter_map(|uri| uri["uri"].as_str());
    let logins = urls.filter(|url| url.parse::<porthole_wire::WebUrl>().is_ok()).flat_map(|url| {
        ["username", "password"].map(|name| {
            Some(porthole_gateway::parse_site_secret(name, item_json["login"][name].as_str()?, url))
        })
    });
    let logins = logins.flatten().collect::<Result<Vec<_>, _>>()?;
    ensure!(!logins.is_empty(), "has no login with an http or https URL");
    Ok(logins)
}
