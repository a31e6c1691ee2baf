//! `porthole backup` and `porthole restore`. They work on a running server, whichever host it is.

use std::{
    collections::BTreeMap,
    io::{BufWriter, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use clap::{Arg, ArgAction, ArgMatches, Command, value_parser};
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use porthole_gateway::{
    Keyring,
    admin::{DatabaseDump, Inventory, STORE_PATH},
};
use porthole_wire::{WebUrl, settings::trim_input};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::{print_line, serve, warn_if_key_mismatch};
use crate::{deployment::ServerClient, host::now_ms, options::CommandOptions};

const MAX_CONCURRENT_TRANSFERS: usize = 8;

#[derive(Serialize, Deserialize)]
struct Backup {
    /// Dumps by database name. Each records its format version.
    porthole_databases: BTreeMap<String, DatabaseDump>,
}

pub(crate) fn build_commands() -> [Command; 2] {
    let file = Arg::new("file").required(true).value_name("FILE").value_parser(value_parser!(PathBuf));
    let url = Arg::new("url").long("url").value_name("URL").value_parser(value_parser!(WebUrl));
    let common_arguments = [file, url.help("The server [default: its public URL, or its listen address]")];
    let replace = Arg::new("replace").long("replace").action(ArgAction::SetTrue);
    [
        Command::new("backup")
            .about("Copy a running server's databases into a file")
            .args(common_arguments.clone()),
        Command::new("restore")
            .about("Put a backup on a running server")
            .args(common_arguments)
            .arg(replace.help("Do so although the server is in use, and lose what it has")),
    ]
}

struct RemoteStore {
    deployment: ServerClient,
    keyring: Keyring,
}

impl RemoteStore {
    fn from_arguments(matches: &ArgMatches, options: &CommandOptions<'_>) -> anyhow::Result<Self> {
        let (origin, keyring, _) = serve::read_existing_server_config(options)?;
        let url = matches.get_one::<WebUrl>("url").cloned().map_or_else(|| origin.parse(), Ok)?;
        let mut settings = options.create_reader();
        let deployment = ServerClient::new(&url, &mut settings);
        Ok(settings.finish(Some(Self { deployment, keyring }))?)
    }

    fn create_token(&self) -> String {
        self.keyring.sign_admin_token(now_ms())
    }

    async fn fetch_inventory(&self) -> anyhow::Result<Inventory> {
        self.deployment.fetch_all_pages(STORE_PATH, || self.create_token(), Inventory::append_page).await
    }

    async fn download_dump(&self, name: &str) -> anyhow::Result<DatabaseDump> {
        let path = format!("{STORE_PATH}/{name}");
        self.deployment.fetch_all_pages(&path, || self.create_token(), DatabaseDump::append_page).await
    }

    async fn upload_page<T: DeserializeOwned>(
        &self,
        method: Method,
        name: &str,
        cursor: Option<&str>,
        page: &DatabaseDump,
    ) -> anyhow::Result<T> {
        let (path, body) = (format!("{STORE_PATH}/{name}"), serde_json::to_vec(page)?);
        self.deployment.request_page(method, &path, cursor, &self.create_token(), body).await.with_context(
            || format!("{name} was not restored, so the restore is incomplete; run it again with --replace"),
        )
    }

    async fn upload_dump(&self, name: &str, dump: DatabaseDump) -> anyhow::Result<()> {
        let ((full_pages, last_page), mut cursor) = (dump.split_into_pages(), None::<String>);
        for page in full_pages {
            cursor = Some(self.upload_page(Method::POST, name, cursor.as_deref(), &page).await?);
        }
        self.upload_page(Method::PUT, name, cursor.as_deref(), &last_page).await
    }
}

fn get_file_argument(matches: &ArgMatches) -> &Path {
    matches.get_one::<PathBuf>("file").expect("clap requires it")
}

pub(crate) async fn run_backup(matches: &ArgMatches, options: &CommandOptions<'_>) -> anyhow::Result<()> {
    let (store, file) =
        (RemoteStore::from_arguments(matches, options)?, std::path::absolute(get_file_argument(matches))?);
    let fetch = async {
        let Inventory { databases, .. } = store.fetch_inventory().await?;
        let dumps = stream::iter(databases).map(async |name| {
            let dump = store.download_dump(&name).await.context(name.clone())?;
            anyhow::Ok((name, dump))
        });
        dumps.buffer_unordered(MAX_CONCURRENT_TRANSFERS).try_collect().await
    };
    let backup = Backup { porthole_databases: fetch.await.context("Nothing was backed up")? };
    // The file is owner-only, and is complete before it replaces an earlier backup.
    let write = || {
        let mut temp_file = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(&file))?;
        let mut writer = BufWriter::new(temp_file.as_file_mut());
        serde_json::to_writer(&mut writer, &backup)?;
        writer.flush()?;
        writer.get_ref().sync_all()?;
        drop(writer);
        anyhow::Ok(temp_file.persist(&file)?)
    };
    write().with_context(|| format!("{} cannot be written", file.display()))?;
    let database_count = backup.porthole_databases.len();
    Ok(print_line(&format!(
        "Backed up {database_count} databases to {}. Keep the master key too, and the nodes' profiles directories: neither is in there.",
        file.display()
    ))?)
}

pub(crate) async fn run_restore(matches: &ArgMatches, options: &CommandOptions<'_>) -> anyhow::Result<()> {
    let (store, file) = (RemoteStore::from_arguments(matches, options)?, get_file_argument(matches));
    let text = std::fs::read_to_string(file).with_context(|| format!("{} cannot be read", file.display()))?;
    let backup = serde_json::from_str::<Backup>(trim_input(&text));
    let describe_invalid_backup =
        || format!("Nothing was changed, since {} is not a complete backup", file.display());
    let mut dumps = backup.with_context(describe_invalid_backup)?.porthole_databases;
    let inventory: Inventory = store.fetch_inventory().await.context("Nothing was changed")?;
    ensure!(
        dumps.iter().all(|(name, dump)| inventory.supports_format(name, dump)),
        "The backup is from a newer Porthole than the server. Nothing was changed."
    );
    ensure!(
        !inventory.is_in_use || matches.get_flag("replace"),
        "The server has accounts, site tools or runtimes, and all that is not in the backup would be lost. To go on, pass --replace."
    );
    let (database_count, (directory, accounts)) =
        (dumps.len(), inventory.databases.split_last().with_context(describe_invalid_backup)?);
    // The directory database is restored last, so that after an interruption it still lists the previous accounts.
    let directory_dump = dumps.remove(directory).with_context(describe_invalid_backup)?;
    for name in accounts {
        // An account that is not in the backup is emptied, because its keys would otherwise stay valid.
        dumps.entry(name.clone()).or_default();
    }
    let uploads = stream::iter(dumps).map(async |(name, dump)| store.upload_dump(&name, dump).await);
    uploads.buffer_unordered(MAX_CONCURRENT_TRANSFERS).try_collect::<()>().await?;
    store.upload_dump(directory, directory_dump).await?;
    warn_if_key_mismatch(store.deployment.check_master_key(|| store.create_token()).await);
    Ok(print_line(&format!("Restored {database_count} databases to {}.", store.deployment.origin))?)
}

#[cfg(test)]
mod format_tests;
