//! The gateway's settings, which have the same names on every host.

mod browse;
pub(crate) mod search;
pub(crate) mod server;

use porthole_wire::{Contact, NetworkPolicy, SiteSecret, settings::SettingsReader};

pub(crate) use self::browse::{BrowseSettings, ModelSettings, TaskBudget};
pub use self::browse::{SiteSecretError, parse_site_secret};
use self::search::{KeylessSearchPolicy, SearchProviders};

/// The tools' settings, for every transport.
pub struct Settings {
    pub(crate) tool_prefix: String,
    pub(crate) contact: Option<Contact>,
    pub(crate) network_policy: NetworkPolicy,
    pub(crate) providers: SearchProviders,
    pub(crate) browse: BrowseSettings,
}

impl Settings {
    pub fn read(settings: &mut SettingsReader<'_>, keyless: KeylessSearchPolicy) -> Self {
        let tool_prefix = settings.parse_with("PORTHOLE_TOOL_PREFIX", |prefix| {
            let is_valid =
                prefix.len() <= 40 && prefix.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            is_valid.then(|| prefix.to_owned()).ok_or("must be at most 40 letters, digits, _ or -")
        });
        let network_policy = NetworkPolicy::from_settings(settings);
        let providers = SearchProviders::from_settings(settings, &network_policy, keyless);
        Self {
            tool_prefix: tool_prefix.unwrap_or_default(),
            contact: Contact::from_settings(settings),
            network_policy,
            providers,
            browse: BrowseSettings::read(settings),
        }
    }

    /// If `item` is set, only a call that names it can use `secret`.
    pub fn add_secret(&mut self, item: Option<&str>, secret: SiteSecret) {
        self.browse.secrets.push((item.map(str::to_owned), secret));
    }
}
