//! Reads settings by name from any source, and collects all invalid values before it reports them.

use std::{fmt::Display, ops::RangeInclusive, str::FromStr};

/// One `name: message` line for each invalid setting. It never contains the value of a secret.
#[derive(Debug, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct SettingsError(Vec<String>);

impl SettingsError {
    pub fn setting_names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|line| Some(line.split_once(':')?.0))
    }
}

/// Returns the value of a setting by its name.
pub type SettingLookup<'a> = dyn Fn(&str) -> Option<String> + 'a;

pub struct SettingsReader<'a> {
    lookup: &'a SettingLookup<'a>,
    errors: Vec<String>,
}

impl<'a> SettingsReader<'a> {
    pub fn new(lookup: &'a SettingLookup<'a>) -> Self {
        Self { lookup, errors: Vec::new() }
    }

    /// Returns the trimmed value of `name`. A blank value counts as unset.
    pub fn read_string(&self, name: &str) -> Option<String> {
        Some(trim_input(&(self.lookup)(name)?).to_owned()).filter(|value| !value.is_empty())
    }

    /// Returns the value of `name` unchanged, for a password, in which whitespace is significant.
    pub fn read_untrimmed(&self, name: &str) -> Option<String> {
        (self.lookup)(name)
    }

    pub fn parse_with<T, E: Display>(
        &mut self,
        name: &str,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Option<T> {
        parse(&self.read_string(name)?).map_err(|error| self.reject(name, error)).ok()
    }

    pub fn parse<T: FromStr<Err: Display>>(&mut self, name: &str) -> Option<T> {
        self.parse_with(name, str::parse)
    }

    /// Like `parse`, but records an error that includes `reason` if `name` is unset.
    pub fn require<T: FromStr<Err: Display>>(&mut self, name: &str, reason: &str) -> Option<T> {
        if self.read_string(name).is_none() {
            self.reject(name, format_args!("is not set; {reason}"));
        }
        self.parse(name)
    }

    pub fn read_bool(&mut self, name: &str) -> Option<bool> {
        self.parse_with(name, |value| match value.to_ascii_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(format!("\"{value}\" is not true or false")),
        })
    }

    pub fn read_number<T: FromStr + PartialOrd + Display>(
        &mut self,
        name: &str,
        range: RangeInclusive<T>,
    ) -> Option<T> {
        self.parse_with(name, |value| {
            let number = value.parse().ok().filter(|number| range.contains(number));
            number.ok_or(format!(
                "\"{value}\" is not a whole number from {} to {}",
                range.start(),
                range.end()
            ))
        })
    }

    pub fn reject(&mut self, name: &str, error: impl Display) {
        let line = format!("{name}: {error}");
        if !self.errors.contains(&line) {
            self.errors.push(line);
        }
    }

    pub fn has_rejected(&self, name: &str) -> bool {
        self.errors.iter().any(|line| line.split(':').next() == Some(name))
    }

    /// Returns `settings` unless an error was recorded. `None` means that a required value was rejected.
    pub fn finish<T>(self, settings: Option<T>) -> Result<T, SettingsError> {
        settings.filter(|_| self.errors.is_empty()).ok_or(SettingsError(self.errors))
    }
}

/// Splits `list` at commas and newlines, and skips blank entries.
pub fn split_list(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty())
}

/// Trims whitespace and the byte order marks that pasting and editors add.
pub fn trim_input(input: &str) -> &str {
    input.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}')
}
