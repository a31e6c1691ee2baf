//! The environment of child processes that handle untrusted pages.

use std::ffi::OsString;

/// An allowlist, because a secret can have any name: `--secret` names arbitrary variables.
const INHERITED_VARIABLES: &[&str] = &[
    // User and program lookup.
    "HOME",
    "LOGNAME",
    "PATH",
    "USER",
    // Dynamic linker and sandbox helper.
    "CHROME_DEVEL_SANDBOX",
    "LD_LIBRARY_PATH",
    "NIX_LD",
    "NIX_LD_LIBRARY_PATH",
    // Locale and time zone.
    "LANG",
    "LANGUAGE",
    "LC_ALL",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LOCALE_ARCHIVE",
    "TZ",
    "TZDIR",
    // Fonts and configuration directories.
    "FONTCONFIG_FILE",
    "FONTCONFIG_PATH",
    "XDG_CACHE_HOME",
    "XDG_CONFIG_DIRS",
    "XDG_CONFIG_HOME",
    "XDG_DATA_DIRS",
    "XDG_DATA_HOME",
    // Trusted certificates.
    "NODE_EXTRA_CA_CERTS",
    "SSL_CERT_DIR",
    "SSL_CERT_FILE",
    // The display of a headed browser.
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_TYPE",
];

/// The variables of this process that a child may inherit.
pub(super) fn get_inherited_variables() -> impl Iterator<Item = (&'static str, OsString)> {
    INHERITED_VARIABLES.iter().filter_map(|&name| Some((name, std::env::var_os(name)?)))
}
