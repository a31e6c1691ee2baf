//! The settings of a gateway that serves HTTP.

use porthole_wire::{
    Contact, Secret, WebUrl, is_loopback, limits, parse_origin,
    settings::{SettingsReader, split_list},
};
use url::Url;

use crate::{
    auth::{Keyring, random},
    store::account::usage::{AccountLimits, QuotaPeriod},
};

pub(crate) const MAX_ACCOUNT_CALLS: u32 = 1_000_000_000;
pub(crate) const MAX_ACCOUNT_CONCURRENCY: u32 = 1_000;
pub(crate) const MAX_ACCOUNT_RUN_SECONDS: u32 = limits::MAX_TIMEOUT_MS / 1000;

pub struct ServerSettings {
    pub token: Secret,
    pub keyring: Keyring,
    /// If `None`, only loopback host names are served.
    pub public_url: Option<Url>,
    /// How long the host lets background work run after the response, if it limits that.
    pub background_timeout_ms: Option<i64>,
    /// How many outbound connections the host lets one request have open, if it limits that.
    pub max_open_connections: Option<u32>,
    pub(crate) allowed_origins: Vec<url::Origin>,
    pub(crate) sign_up_policy: SignUpPolicy,
    pub(crate) openid_provider: Option<OpenIdProvider>,
    pub(crate) limits: AccountLimits,
    pub(crate) max_concurrent_runtimes: usize,
    pub(crate) max_runtime_seconds: u32,
    /// Whether non-owner accounts may access the allowed hosts.
    pub(crate) shares_hosts: bool,
    pub(crate) operator_name: Option<String>,
    /// An email address or a URL.
    pub(crate) contact: Option<String>,
    pub(crate) openai_challenge: Option<String>,
    pub(crate) registry_proof: Option<String>,
}

/// Who may create an account without an invitation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum SignUpPolicy {
    Closed,
    OpenIdOnly,
    Open,
}

pub(crate) struct OpenIdProvider {
    pub(crate) issuer: Url,
    pub(crate) client_id: String,
    pub(crate) client_secret: Option<Secret>,
}

impl ServerSettings {
    pub fn read(settings: &mut SettingsReader<'_>) -> Option<Self> {
        let public_url = Self::read_public_url(settings);
        let allowed_origins = settings.parse_with("PORTHOLE_ALLOW_ORIGINS", |list| {
            split_list(list)
                .map(|raw_value| parse_origin(raw_value).map(|url| url.origin()))
                .collect::<Result<_, _>>()
        });
        let token =
            settings.require::<Secret>("PORTHOLE_TOKEN", "tools are never served without a credential");
        let is_public = public_url.as_ref().and_then(Url::host).is_some_and(|host| !is_loopback(&host));
        if let Some(weakness) = token.as_ref().and_then(Secret::find_strength_error).filter(|_| is_public) {
            settings.reject("PORTHOLE_TOKEN", weakness);
        }
        let (keyring, openid_provider) = (Keyring::read(settings), OpenIdProvider::read(settings));
        let sign_up_policy =
            settings.parse_with("PORTHOLE_SIGN_UP", |raw_value| match &*raw_value.to_ascii_lowercase() {
                "closed" => Ok(SignUpPolicy::Closed),
                "oidc" if openid_provider.is_none() => Err("is oidc, which needs PORTHOLE_OIDC_ISSUER"),
                "oidc" => Ok(SignUpPolicy::OpenIdOnly),
                "open" => Ok(SignUpPolicy::Open),
                _ => Err("must be closed, oidc or open"),
            });
        let (limits, shares_hosts) =
            (read_limits(settings), settings.read_bool("PORTHOLE_SHARE_HOSTS").unwrap_or(false));
        let max_concurrent_runtimes = settings.read_number("PORTHOLE_ACCOUNT_RUNTIMES", 0..=100);
        let max_runtime_seconds =
            settings.read_number("PORTHOLE_ACCOUNT_RUNTIME_SECONDS", 1..=limits::MAX_RUN_SECONDS);
        let contact = Contact::from_settings(settings).map(|contact| contact.to_string());
        Some(Self {
            token: token?,
            keyring: keyring?,
            public_url,
            background_timeout_ms: None,
            max_open_connections: None,
            allowed_origins: allowed_origins.unwrap_or_default(),
            sign_up_policy: sign_up_policy.unwrap_or(SignUpPolicy::Closed),
            openid_provider,
            limits,
            max_concurrent_runtimes: max_concurrent_runtimes.unwrap_or(2),
            max_runtime_seconds: max_runtime_seconds.unwrap_or(3_600),
            shares_hosts,
            operator_name: settings.read_string("PORTHOLE_OPERATOR"),
            contact,
            openai_challenge: settings.read_string("PORTHOLE_OPENAI_CHALLENGE"),
            registry_proof: settings.read_string("PORTHOLE_REGISTRY_PROOF"),
        })
    }

    /// Settings for a gateway that serves no HTTP, with a random token and master key that are never disclosed.
    pub(crate) fn for_local_client() -> Self {
        let lookup = |name: &str| {
            matches!(name, "PORTHOLE_TOKEN" | "PORTHOLE_MASTER_KEY").then(random::generate_token)
        };
        Self::read(&mut SettingsReader::new(&lookup))
            .expect("PORTHOLE_TOKEN and PORTHOLE_MASTER_KEY are the only required settings")
    }

    pub fn read_public_url(settings: &mut SettingsReader<'_>) -> Option<Url> {
        settings.parse_with("PORTHOLE_PUBLIC_URL", parse_origin)
    }

    /// Returns `public_url`, unless its host is loopback.
    pub(crate) fn get_external_url(&self) -> Option<&Url> {
        self.public_url.as_ref().filter(|url| url.host().is_some_and(|host| !is_loopback(&host)))
    }

    /// Whether this is a service on the web, as opposed to one on a laptop or a private network.
    pub fn is_hosted(&self) -> bool {
        self.get_external_url().is_some_and(|url| url.scheme() == "https")
    }
}

impl OpenIdProvider {
    fn read(settings: &mut SettingsReader<'_>) -> Option<Self> {
        let issuer = settings.parse_with("PORTHOLE_OIDC_ISSUER", |raw_value| {
            let issuer = raw_value.trim_end_matches("/.well-known/openid-configuration").parse::<WebUrl>();
            let issuer = issuer.map_err(|error| error.to_string())?.as_url().clone();
            let is_safe = issuer.scheme() == "https" || issuer.host().is_some_and(|host| is_loopback(&host));
            is_safe.then_some(issuer).ok_or("must be https".to_owned())
        })?;
        let client_secret = settings.parse("PORTHOLE_OIDC_CLIENT_SECRET");
        Some(Self {
            issuer,
            client_id: settings.require("PORTHOLE_OIDC_CLIENT_ID", "PORTHOLE_OIDC_ISSUER needs it")?,
            client_secret,
        })
    }
}

fn read_limits(settings: &mut SettingsReader<'_>) -> AccountLimits {
    let period =
        settings.parse_with("PORTHOLE_ACCOUNT_PERIOD", |raw_value| match &*raw_value.to_ascii_lowercase() {
            "day" => Ok(QuotaPeriod::Day),
            "month" => Ok(QuotaPeriod::Month),
            _ => Err("must be day or month"),
        });
    AccountLimits {
        max_calls: settings.read_number("PORTHOLE_ACCOUNT_CALLS", 0..=MAX_ACCOUNT_CALLS).unwrap_or(1_000),
        period: period.unwrap_or(QuotaPeriod::Day),
        max_concurrent_calls: settings
            .read_number("PORTHOLE_ACCOUNT_AT_ONCE", 1..=MAX_ACCOUNT_CONCURRENCY)
            .unwrap_or(8),
        max_run_seconds: settings
            .read_number("PORTHOLE_ACCOUNT_RUN_SECONDS", 1..=MAX_ACCOUNT_RUN_SECONDS)
            .unwrap_or(MAX_ACCOUNT_RUN_SECONDS),
    }
}
