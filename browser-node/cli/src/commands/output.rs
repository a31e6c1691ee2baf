//! Writes a tool's reply to standard output, or to the file that `--output` names.

use std::{
    fs,
    io::{IsTerminal, Write, stderr, stdout},
    path::{Path, PathBuf},
};

use anyhow::Context;
use base64::{Engine, prelude::BASE64_STANDARD};
use clap::{Arg, ArgMatches, value_parser};
use porthole_gateway::ReplyImage;

const OUTPUT_FLAG: &str = "output";

pub(super) fn build_output_flag() -> Arg {
    Arg::new(OUTPUT_FLAG)
        .long(OUTPUT_FLAG)
        .short('o')
        .value_name("FILE")
        .value_parser(value_parser!(PathBuf))
        .help("Write the reply, or a screenshot's JPEG image, to this file [default: standard output]")
}

pub(super) fn get_output_path(matches: &ArgMatches) -> Option<&Path> {
    matches.try_get_one::<PathBuf>(OUTPUT_FLAG).ok()?.map(PathBuf::as_path)
}

/// Writes `image` to `output_path` or to standard output, and `text` to standard output or standard error,
/// respectively.
pub(super) fn write_image(image: &ReplyImage, text: &str, output_path: Option<&Path>) -> anyhow::Result<()> {
    let bytes = BASE64_STANDARD.decode(&image.base64_data)?;
    if let Some(path) = output_path {
        write_file(path, &bytes)?;
        return write_text(text, None);
    }
    anyhow::ensure!(
        !stdout().is_terminal(),
        "the reply is an image: pass --output FILE, or redirect standard output"
    );
    eprintln!("{}", sanitize_for_terminal(text, &stderr()));
    stdout().write_all(&bytes).and_then(|()| stdout().flush()).context("cannot write the image")
}

pub(super) fn write_text(text: &str, output_path: Option<&Path>) -> anyhow::Result<()> {
    match output_path {
        Some(path) => write_file(path, format!("{text}\n").as_bytes()),
        None => Ok(super::print_line(&sanitize_for_terminal(text, &stdout()))?),
    }
}

fn write_file(path: &Path, bytes: &[u8]) -> anyhow::Result<()> {
    fs::write(path, bytes).with_context(|| format!("cannot write {}", path.display()))
}

/// Replaces control characters if `destination` is a terminal, so that a page cannot send escape sequences. A pipe gets
/// `text` unchanged.
pub(super) fn sanitize_for_terminal(text: &str, destination: &impl IsTerminal) -> String {
    let is_unsafe_control = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if destination.is_terminal() {
        text.replace("\r\n", "\n").replace(is_unsafe_control, "\u{fffd}")
    } else {
        text.to_owned()
    }
}
