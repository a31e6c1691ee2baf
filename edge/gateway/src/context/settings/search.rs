//! Reads the configured search providers, in fallback order.

use std::{fmt, sync::atomic::AtomicI64};

use porthole_wire::{NetworkPolicy, Secret, WebUrl, settings::SettingsReader};
use url::Url;

pub(crate) const CONFIGURATION_HINT: &str =
    "set PORTHOLE_BRAVE_KEY, PORTHOLE_SEARXNG_URL or PORTHOLE_TAVILY_KEY";

/// Whether a host may use keyless providers when the operator has configured none.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeylessSearchPolicy {
    EnabledByDefault,
    /// Keyless tiers are rate-limited by IP address, and all Workers share one.
    Disabled,
}

pub(crate) enum ProviderSettings {
    Brave(Brave),
    Searxng(Searxng),
    Tavily(Tavily),
    Wikipedia(Wikipedia),
}

pub(crate) struct ProviderEntry {
    pub(crate) name: &'static str,
    pub(crate) provider: ProviderSettings,
    /// Whether the operator configured the URL, in which case it may resolve to a private address.
    pub(crate) has_custom_url: bool,
    /// The provider is rate-limited, and gets no requests until this time.
    pub(crate) cooldown_until_ms: AtomicI64,
}

pub(crate) struct SearchProviders {
    pub(crate) entries: Vec<ProviderEntry>,
    pub(crate) is_keyless: bool,
}

fn create_entry(name: &'static str, provider: ProviderSettings, has_custom_url: bool) -> ProviderEntry {
    ProviderEntry { name, provider, has_custom_url, cooldown_until_ms: AtomicI64::new(0) }
}

impl SearchProviders {
    pub(crate) fn format_names(&self) -> String {
        self.entries.iter().map(|entry| entry.name).collect::<Vec<_>>().join(", then ")
    }

    pub(crate) fn from_settings(
        settings: &mut SettingsReader<'_>,
        network_policy: &NetworkPolicy,
        keyless_policy: KeylessSearchPolicy,
    ) -> Self {
        let mut read_url = |name| settings.parse::<WebUrl>(name).map(|url| url.as_url().clone());
        let [brave, searxng, tavily] =
            ["PORTHOLE_BRAVE_URL", "PORTHOLE_SEARXNG_URL", "PORTHOLE_TAVILY_URL"].map(&mut read_url);
        let url_or_default = |custom_url: &Option<Url>, default_url: &str| {
            custom_url.clone().unwrap_or_else(|| default_url.parse().expect("it is valid"))
        };
        let tavily_base = url_or_default(&tavily, "https://api.tavily.com");
        let brave_base = url_or_default(&brave, "https://api.search.brave.com/res/v1");
        let configured = [
            settings.parse("PORTHOLE_BRAVE_KEY").map(|key| {
                create_entry(
                    "Brave",
                    ProviderSettings::Brave(Brave { base_url: brave_base, api_key: key }),
                    brave.is_some(),
                )
            }),
            searxng.map(|mut base| {
                // Operators often paste the URL of a results page.
                base.set_query(None);
                let path = base.path().to_owned();
                base.set_path(path.trim_end_matches('/').trim_end_matches("/search"));
                create_entry("SearXNG", ProviderSettings::Searxng(Searxng { base_url: base }), true)
            }),
            (settings.parse("PORTHOLE_TAVILY_KEY")).map(|key| {
                create_entry(
                    "Tavily",
                    ProviderSettings::Tavily(Tavily { base_url: tavily_base.clone(), api_key: Some(key) }),
                    tavily.is_some(),
                )
            }),
        ];
        let configured: Vec<_> = configured.into_iter().flatten().collect();
        let is_allowed =
            settings.read_bool("PORTHOLE_KEYLESS_SEARCH").unwrap_or(true) && network_policy.allows_public_web;
        if !configured.is_empty() || !is_allowed || keyless_policy == KeylessSearchPolicy::Disabled {
            return Self { entries: configured, is_keyless: false };
        }
        let keyless_tavily = create_entry(
            "Tavily's keyless tier",
            ProviderSettings::Tavily(Tavily { base_url: tavily_base, api_key: None }),
            tavily.is_some(),
        );
        Self {
            entries: vec![
                keyless_tavily,
                create_entry("Wikipedia", ProviderSettings::Wikipedia(Wikipedia), false),
            ],
            is_keyless: true,
        }
    }
}

impl fmt::Display for SearchProviders {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.format_names();
        match self {
            Self { is_keyless: true, .. } => write!(
                f,
                "no provider is set, so queries go to {names}. To change that, {CONFIGURATION_HINT}; \
                 PORTHOLE_KEYLESS_SEARCH=false turns it off."
            ),
            _ if names.is_empty() => write!(f, "off. To turn it on, {CONFIGURATION_HINT}."),
            _ => f.write_str(&names),
        }
    }
}

pub(crate) struct Brave {
    pub(crate) base_url: Url,
    pub(crate) api_key: Secret,
}

pub(crate) struct Searxng {
    pub(crate) base_url: Url,
}

pub(crate) struct Tavily {
    pub(crate) base_url: Url,
    pub(crate) api_key: Option<Secret>,
}

pub(crate) struct Wikipedia;
