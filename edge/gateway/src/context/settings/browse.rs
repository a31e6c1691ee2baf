//! The operator's browsing settings. A call cannot exceed these limits.

use porthole_wire::{
    Id, Redactor, RequestPattern, RequestPatternError, SECRET_LENGTH_RANGE, Secret, SiteSecret, UrlError,
    WebUrl,
    settings::{SettingsReader, split_list},
};
use serde::{Deserialize, Serialize};
use url::Url;

/// Claude on the web times out a call after 240 s, which would lose the task's partial results.
const DEFAULT_MAX_TASK_SECONDS: u32 = 220;
/// Bounds the size of the job that starts a run, which includes the patterns.
const MAX_ALLOWED_REQUESTS: usize = 100;

pub(crate) struct BrowseSettings {
    pub(crate) model: Option<ModelSettings>,
    pub(crate) budget: TaskBudget,
    pub(crate) max_concurrent: u32,
    pub(crate) allows_authorize: bool,
    pub(crate) allowed_requests: Vec<RequestPattern>,
    /// `cloud_profile` and `secrets` apply only to the owner.
    pub(crate) cloud_profile: Option<Id>,
    /// Each secret, with the Bitwarden item that a call must name to use it, if it came from Bitwarden.
    pub(crate) secrets: Vec<(Option<String>, SiteSecret)>,
}

/// A model behind an OpenAI-compatible endpoint.
pub(crate) struct ModelSettings {
    pub(crate) url: Url,
    pub(crate) name: String,
    pub(crate) api_key: Option<Secret>,
    /// Dollars per million input tokens and per million output tokens.
    pub(crate) prices: Option<[f64; 2]>,
    pub(crate) timeout_seconds: u64,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[expect(clippy::struct_field_names, reason = "each field is an upper bound")]
pub(crate) struct TaskBudget {
    #[serde(rename = "steps")]
    pub(crate) max_steps: u32,
    #[serde(rename = "seconds")]
    pub(crate) max_seconds: u32,
    #[serde(rename = "dollars")]
    pub(crate) max_dollars: Option<f64>,
}

impl BrowseSettings {
    pub(crate) fn read(settings: &mut SettingsReader<'_>) -> Self {
        let model = read_model(settings);
        let max_dollars = settings.parse_with("PORTHOLE_MAX_DOLLARS", |raw_value| match &model {
            Some(ModelSettings { prices: Some(_), .. }) => {
                parse_dollars(raw_value).ok_or("must be a number of dollars")
            }
            _ => Err("needs a model, with PORTHOLE_MODEL_PRICES"),
        });
        let (max_concurrent, cloud_profile) = (
            settings.read_number("PORTHOLE_MAX_CONCURRENT", 1..=100).unwrap_or(1),
            settings.parse::<Id>("PORTHOLE_CLOUD_PROFILE"),
        );
        if max_concurrent > 1
            && (cloud_profile.is_some() || settings.read_string("PORTHOLE_PROFILE").is_some())
        {
            settings.reject(
                "PORTHOLE_MAX_CONCURRENT",
                "must be 1 with a profile, which only one browser can have open",
            );
        }
        let secret_list = settings.read_string("PORTHOLE_SECRET").unwrap_or_default();
        let secrets = split_list(&secret_list)
            .map(|entry| read_secret(entry, settings).map(|secret| (None, secret)))
            .collect::<Result<_, _>>();
        Self {
            model,
            budget: TaskBudget {
                max_steps: settings.read_number("PORTHOLE_MAX_STEPS", 1..=500).unwrap_or(50),
                max_seconds: settings
                    .read_number("PORTHOLE_MAX_SECONDS", 1..=3_000)
                    .unwrap_or(DEFAULT_MAX_TASK_SECONDS),
                max_dollars,
            },
            max_concurrent,
            allows_authorize: settings.read_bool("PORTHOLE_ALLOW_AUTHORIZE").unwrap_or(false),
            allowed_requests: settings
                .parse_with("PORTHOLE_ALLOW_REQUESTS", parse_patterns)
                .unwrap_or_default(),
            cloud_profile,
            secrets: secrets.map_err(|error| settings.reject("PORTHOLE_SECRET", error)).unwrap_or_default(),
        }
    }

    pub(crate) fn require_model(&self) -> Result<&ModelSettings, &'static str> {
        self.model.as_ref().ok_or("browse needs a model. Set PORTHOLE_MODEL_URL and PORTHOLE_MODEL.")
    }

    pub(crate) fn check_authorize_allowed(&self, is_requested: bool) -> Result<bool, &'static str> {
        let message =
            "This server lets no call authorize a held action. Its operator can, with --allow-authorize.";
        if is_requested && !self.allows_authorize { Err(message) } else { Ok(is_requested) }
    }
}

#[derive(Debug, thiserror::Error)]
enum PatternListError {
    #[error("has {0} entries, and may have at most {MAX_ALLOWED_REQUESTS}")]
    TooManyEntries(usize),
    #[error(transparent)]
    InvalidPattern(RequestPatternError),
}

fn parse_patterns(list: &str) -> Result<Vec<RequestPattern>, PatternListError> {
    match split_list(list).count() {
        count if count > MAX_ALLOWED_REQUESTS => Err(PatternListError::TooManyEntries(count)),
        _ => split_list(list)
            .map(str::parse::<RequestPattern>)
            .collect::<Result<_, _>>()
            .map_err(PatternListError::InvalidPattern),
    }
}

fn parse_dollars(raw_value: &str) -> Option<f64> {
    raw_value.trim_start_matches('$').parse().ok().filter(|dollars| (0.0..1e6).contains(dollars))
}

fn read_model(settings: &mut SettingsReader<'_>) -> Option<ModelSettings> {
    let mut url = settings.parse::<WebUrl>("PORTHOLE_MODEL_URL")?.as_url().clone();
    url.set_path(&format!(
        "{}/chat/completions",
        url.path().trim_end_matches('/').trim_end_matches("/chat/completions")
    ));
    let prices = settings.parse_with("PORTHOLE_MODEL_PRICES", |list| {
        let prices = split_list(list)
            .map(parse_dollars)
            .collect::<Option<Vec<_>>>()
            .and_then(|prices| prices.try_into().ok());
        prices.ok_or("must be the dollars for a million tokens in and out, such as 0.25,2")
    });
    Some(ModelSettings {
        url,
        prices,
        api_key: settings.parse::<Secret>("PORTHOLE_MODEL_KEY"),
        timeout_seconds: settings.read_number("PORTHOLE_MODEL_SECONDS", 1..=90).unwrap_or(60),
        name: settings.require("PORTHOLE_MODEL", "PORTHOLE_MODEL_URL needs it")?,
    })
}

/// Each message is the predicate of a sentence whose subject is the secret.
#[derive(Debug, thiserror::Error)]
pub enum SiteSecretError {
    #[error("must be NAME=ENV_VAR@ORIGIN")]
    InvalidSyntax,
    #[error("names a variable for {0} that is not set")]
    UnsetVariable(String),
    #[error("has a wildcard in its site. Give each origin its own secret")]
    WildcardOrigin,
    #[error("has a site that is not valid: {0}")]
    InvalidUrl(UrlError),
    #[error("needs a name of at most 40 letters, digits, _ or -")]
    InvalidName,
    #[error("needs a value of {} to {} characters", SECRET_LENGTH_RANGE.start(), SECRET_LENGTH_RANGE.end())]
    InvalidLength,
}

/// Errors never quote `entry`, because it might contain the secret value.
fn read_secret(entry: &str, settings: &SettingsReader<'_>) -> Result<SiteSecret, SiteSecretError> {
    let parts = entry.split_once('=').and_then(|(name, rest)| Some((name.trim(), rest.split_once('@')?)));
    let (name, (variable, origin)) = parts.ok_or(SiteSecretError::InvalidSyntax)?;
    let value = settings
        .read_untrimmed(variable.trim())
        .ok_or_else(|| SiteSecretError::UnsetVariable(name.to_owned()))?;
    parse_site_secret(name, &value, origin)
}

/// `url` may be any URL on the secret's origin.
pub fn parse_site_secret(name: &str, value: &str, url: &str) -> Result<SiteSecret, SiteSecretError> {
    if url.contains("*.") {
        return Err(SiteSecretError::WildcardOrigin);
    }
    let origin = url.parse::<WebUrl>().map_err(SiteSecretError::InvalidUrl)?;
    let secret = SiteSecret {
        name: name.trim().to_lowercase(),
        value: value.to_owned(),
        origin: origin.as_url().origin().ascii_serialization(),
    };
    if !(1..=40).contains(&secret.name.len())
        || !secret.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
    {
        return Err(SiteSecretError::InvalidName);
    }
    Redactor::default().add_secret(&secret).then_some(secret).ok_or(SiteSecretError::InvalidLength)
}
