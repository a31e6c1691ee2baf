//! Resolves the owner's token and the master key: from the settings, or from private files that are created at first
//! start.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use porthole_wire::settings::trim_input;

use crate::options::{self, CommandOptions};

const TOKEN_SETTING: &str = "PORTHOLE_TOKEN";
const TOKEN_FILE: &str = "token";
pub(crate) const MASTER_KEY_SETTING: &str = "PORTHOLE_MASTER_KEY";
const MASTER_KEY_FILE: &str = "master-key";

pub(crate) struct ResolvedSecret {
    pub(crate) value: String,
    /// A shell expression that evaluates to `value`, for output that must not contain the secret.
    pub(crate) shell_expression: String,
}

pub(crate) fn load_or_create_token(options: &CommandOptions<'_>) -> anyhow::Result<ResolvedSecret> {
    resolve_secret(options, TOKEN_SETTING, TOKEN_FILE, "pt_")
}

pub(crate) fn load_or_create_master_key(options: &CommandOptions<'_>) -> anyhow::Result<ResolvedSecret> {
    resolve_secret(options, MASTER_KEY_SETTING, MASTER_KEY_FILE, "pm_")
}

pub(crate) fn load_token(options: &CommandOptions<'_>) -> anyhow::Result<ResolvedSecret> {
    ensure_exists(options, TOKEN_SETTING, TOKEN_FILE).and_then(|()| load_or_create_token(options))
}

pub(crate) fn load_master_key(options: &CommandOptions<'_>) -> anyhow::Result<ResolvedSecret> {
    ensure_exists(options, MASTER_KEY_SETTING, MASTER_KEY_FILE)
        .and_then(|()| load_or_create_master_key(options))
}

/// Fails unless the setting `name` or its `file` exists, because an existing server would reject a newly created
/// secret.
fn ensure_exists(options: &CommandOptions<'_>, name: &str, file: &str) -> anyhow::Result<()> {
    let file = options::resolve_data_directory(&options.create_reader()).join(file);
    anyhow::ensure!(
        options.create_reader().read_string(name).is_some() || file.exists(),
        "{name} is not set, and {} does not exist. Set it to the server's value, or set PORTHOLE_DATA_DIR to the server's data directory.",
        file.display()
    );
    Ok(())
}

/// Returns a settings lookup that includes the resolved token and master key.
pub(crate) fn build_settings_lookup<'a>(
    options: &'a CommandOptions<'_>,
) -> anyhow::Result<impl Fn(&str) -> Option<String> + 'a> {
    let (token, master_key) =
        (load_or_create_token(options)?.value, load_or_create_master_key(options)?.value);
    Ok(move |name: &str| match name {
        TOKEN_SETTING => Some(token.clone()),
        MASTER_KEY_SETTING => Some(master_key.clone()),
        _ => options.create_reader().read_string(name),
    })
}

/// Also removes world access from an existing `directory`, because SQLite creates its files world-readable. Group
/// access stays: Kubernetes grants it on volumes. Returns a warning if the mode cannot be changed, as for a directory of
/// another owner or on CIFS.
pub(crate) fn prepare_database_directory(directory: &Path) -> io::Result<Option<String>> {
    create_private_directory(directory)?;
    let mode = fs::metadata(directory)?.permissions().mode();
    let has_world_access = mode & 0o007 != 0;
    if has_world_access
        && let Err(error) = fs::set_permissions(directory, fs::Permissions::from_mode(mode & !0o007))
    {
        return Ok(Some(format!(
            "other users may be able to read the databases: `chmod o-rwx {}` failed: {error}",
            directory.display()
        )));
    }
    Ok(None)
}

fn create_private_directory(directory: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)
}

fn resolve_secret(
    options: &CommandOptions<'_>,
    name: &str,
    file: &str,
    prefix: &str,
) -> anyhow::Result<ResolvedSecret> {
    let settings = options.create_reader();
    if let Some(value) = settings.read_string(name) {
        let shell_expression =
            if options.is_from_flag(name) { format!("<the value of --{file}>") } else { format!("${name}") };
        return Ok(ResolvedSecret { value, shell_expression });
    }
    let directory = options::resolve_data_directory(&settings);
    let file = directory.join(file);
    let stored = read_or_create_secret_file(&directory, &file, prefix)
        .with_context(|| format!("PORTHOLE_DATA_DIR: cannot write {}", file.display()))?;
    anyhow::ensure!(
        !trim_input(&stored).is_empty(),
        "{} is empty. Delete it to generate a new secret.",
        file.display()
    );
    let quoted = file.display().to_string().replace('\'', r"'\''");
    Ok(ResolvedSecret {
        value: trim_input(&stored).to_owned(),
        shell_expression: format!("$(cat '{quoted}')"),
    })
}

fn read_or_create_secret_file(directory: &Path, file: &Path, prefix: &str) -> io::Result<String> {
    if !file.exists() {
        create_private_directory(directory)?;
        let mut random_bytes = [0; 32];
        getrandom::fill(&mut random_bytes).map_err(io::Error::other)?;
        // The file is owner-only, and is complete before it gets its name. If another process creates it first, that
        // secret is used.
        let mut temp_file = tempfile::NamedTempFile::new_in(directory)?;
        writeln!(temp_file, "{prefix}{}", BASE64_URL_SAFE_NO_PAD.encode(random_bytes))?;
        temp_file.as_file().sync_all()?;
        if let Err(persist_error) = temp_file.persist_noclobber(file)
            && persist_error.error.kind() != io::ErrorKind::AlreadyExists
        {
            return Err(persist_error.error);
        }
    }
    fs::read_to_string(file)
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use super::*;

    #[test]
    fn refused_chmod_is_a_warning() {
        // This directory has mode 0555, and procfs refuses chmod even to root.
        let warning = prepare_database_directory(Path::new("/proc/self")).unwrap().unwrap();
        assert!(warning.contains("`chmod o-rwx /proc/self` failed"), "{warning}");
    }
}
