//! `porthole setup`: installs what audits need.

use porthole_engine::find_chrome;

use super::print_line;
use crate::options::{self, CommandOptions};

pub(crate) fn run_setup(options: &CommandOptions<'_>) -> anyhow::Result<()> {
    let lighthouse = options::locate_lighthouse(&options.create_reader());
    if !lighthouse.is_installed() {
        eprintln!("Installing Lighthouse with npm.");
        lighthouse.install().map_err(anyhow::Error::msg)?;
    }
    if let (Err(error), None) = (find_chrome(), std::env::var_os("PORTHOLE_CHROME")) {
        eprintln!("Warning: {error}");
    }
    Ok(print_line(&format!("Lighthouse is installed in {}", lighthouse.directory().display()))?)
}
