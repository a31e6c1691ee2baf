//! Signed tokens and sealed secrets. Each `TokenPurpose` has a separate key derived from the master key, so a token is
//! valid for one purpose only.

use std::sync::Arc;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use chacha20poly1305::{
    XChaCha20Poly1305,
    aead::{Aead, Payload},
};
use hmac::{Hmac, KeyInit, Mac};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use porthole_wire::{
    Secret,
    settings::{SettingsReader, split_list},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use sha2::Sha256;

use crate::{
    platform::random::generate_bytes,
    store::{AccountId, DAY_MS, MINUTE_MS, directory::accounts::EnrollmentGrant},
};

const ENROLLMENT_LINK_TTL_MS: i64 = DAY_MS;

#[derive(Clone, Copy)]
pub(crate) enum TokenPurpose {
    Access,
    Refresh,
    /// Authorizes setting an account's sign-in method.
    EnrollmentLink,
    /// Holds the sign-in state during the redirect to an OpenID provider.
    OpenIdState,
    /// Authorizes backup and restore of the store.
    Admin,
}

impl TokenPurpose {
    /// The key derivation label. Changing it invalidates issued tokens.
    fn as_label(self) -> &'static str {
        match self {
            Self::Access => "access",
            Self::Refresh => "refresh",
            Self::EnrollmentLink => "link",
            Self::OpenIdState => "visit",
            Self::Admin => "admin",
        }
    }
}

/// The first master key signs and seals. The others only verify and unseal, which allows key rotation.
#[derive(Clone)]
pub struct Keyring(Arc<[Secret]>);

fn derive_key(master_key: &Secret, label: &str) -> Vec<u8> {
    let mac = Hmac::<Sha256>::new_from_slice(master_key.expose().as_bytes())
        .expect("HMAC takes a key of any length");
    mac.chain_update("porthole ").chain_update(label).finalize().into_bytes().to_vec()
}

fn derive_key_id(master_key: &Secret) -> String {
    derive_key(master_key, "key id")
        .iter()
        .take(4)
        .fold(String::new(), |id, byte| id + &format!("{byte:02x}"))
}

fn compute_url_token(master_key: &Secret, subject: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(derive_key(master_key, &format!("pass {subject}")))
}

fn create_cipher(master_key: &Secret) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new_from_slice(&derive_key(master_key, "seal")).expect("a derived key has 32 bytes")
}

impl Keyring {
    pub fn read(settings: &mut SettingsReader<'_>) -> Option<Self> {
        settings.require::<String>(
            "PORTHOLE_MASTER_KEY",
            "it signs every token. Make one with: openssl rand -hex 32",
        )?;
        settings.parse_with("PORTHOLE_MASTER_KEY", |list| {
            let keys = split_list(list)
                .map(|key| key.parse().ok().filter(|_| key.len() >= 32))
                .collect::<Option<Vec<_>>>();
            keys.filter(|keys| !keys.is_empty())
                .map(|keys| Self(keys.into()))
                .ok_or("each key must be 32 or more random characters, without spaces")
        })
    }

    /// Builds a single-use link that claims the owner account or resets the owner's password.
    pub fn build_claim_link(&self, origin: &str, now_ms: i64) -> String {
        self.build_enrollment_link(origin, &AccountId::owner(), now_ms)
    }

    /// Signs a bearer token for backup and restore. `PORTHOLE_TOKEN`, which clients hold, does not authorize those.
    pub fn sign_admin_token(&self, now_ms: i64) -> String {
        self.sign(TokenPurpose::Admin, &json!({}), now_ms + 10 * MINUTE_MS)
    }

    /// Derives a deterministic credential for `subject`, so that it need not be stored.
    pub(crate) fn derive_url_token(&self, subject: &str) -> String {
        compute_url_token(&self.0[0], subject)
    }

    pub(crate) fn verify_url_token(&self, subject: &str, token: &str) -> bool {
        self.0
            .iter()
            .filter_map(|master_key| compute_url_token(master_key, subject).parse::<Secret>().ok())
            .any(|expected_token| expected_token.matches(token))
    }

    /// Encrypts `secret` for storage. Decryption requires the same `context`, so the value cannot be moved to another
    /// row.
    pub(crate) fn seal(&self, context: &str, secret: &str) -> String {
        let nonce = generate_bytes::<24>();
        let sealed = create_cipher(&self.0[0])
            .encrypt(&nonce.into(), Payload { msg: secret.as_bytes(), aad: context.as_bytes() });
        let bytes = [&nonce[..], &sealed.expect("no secret is as long as the cipher's limit")].concat();
        format!("{}.{}", derive_key_id(&self.0[0]), BASE64_URL_SAFE_NO_PAD.encode(bytes))
    }

    pub(crate) fn unseal(&self, context: &str, sealed: &str) -> Option<String> {
        let (id, encoded) = sealed.split_once('.')?;
        let bytes = BASE64_URL_SAFE_NO_PAD.decode(encoded).ok()?;
        let (nonce, msg) = bytes.split_first_chunk::<24>()?;
        let master_key = self.0.iter().find(|master_key| derive_key_id(master_key) == id)?;
        String::from_utf8(
            create_cipher(master_key).decrypt(nonce.into(), Payload { msg, aad: context.as_bytes() }).ok()?,
        )
        .ok()
    }

    /// Whether one of the master keys has this id.
    pub(crate) fn has_key(&self, id: &str) -> bool {
        self.0.iter().any(|master_key| derive_key_id(master_key) == id)
    }

    /// Whether the master key that sealed `sealed` is present.
    pub(crate) fn has_key_for(&self, sealed: &str) -> bool {
        sealed.split_once('.').is_some_and(|(id, _)| self.has_key(id))
    }

    /// Whether `sealed` uses the first master key, and so stays readable when the others are removed.
    pub(crate) fn is_sealed_by_current_key(&self, sealed: &str) -> bool {
        sealed.starts_with(&derive_key_id(&self.0[0]))
    }

    pub(crate) fn build_enrollment_link(&self, origin: &str, account: &AccountId, now_ms: i64) -> String {
        let grant = EnrollmentGrant::Link { account: account.clone(), issued_at: now_ms };
        format!(
            "{origin}/join?pass={}",
            self.sign(
                TokenPurpose::EnrollmentLink,
                &json!({ "pass": grant }),
                now_ms + ENROLLMENT_LINK_TTL_MS
            )
        )
    }

    /// `claims` must serialize to a JSON object.
    pub(crate) fn sign(&self, purpose: TokenPurpose, claims: &impl Serialize, expires_at_ms: i64) -> String {
        let mut claims = json!(claims);
        claims["exp"] = json!(expires_at_ms / 1000);
        let header = Header { kid: Some(derive_key_id(&self.0[0])), ..Header::new(Algorithm::HS256) };
        let key = EncodingKey::from_secret(&derive_key(&self.0[0], purpose.as_label()));
        key.and_then(|key| jsonwebtoken::encode(&header, &claims, &key)).unwrap_or_default()
    }

    /// Returns the claims and their expiry time in milliseconds.
    pub(crate) fn verify<T: DeserializeOwned>(
        &self,
        purpose: TokenPurpose,
        token: &str,
        now_ms: i64,
    ) -> Option<(T, i64)> {
        let id = jsonwebtoken::decode_header(token).ok()?.kid?;
        let master_key = self.0.iter().find(|master_key| derive_key_id(master_key) == id)?;
        verify_jwt(
            token,
            &DecodingKey::from_secret(&derive_key(master_key, purpose.as_label())).ok()?,
            Algorithm::HS256,
            now_ms,
        )
    }
}

/// Verifies the signature, and the expiry against `now_ms`. The caller must check the issuer and the audience.
pub(crate) fn verify_jwt<T: DeserializeOwned>(
    token: &str,
    key: &DecodingKey,
    algorithm: Algorithm,
    now_ms: i64,
) -> Option<(T, i64)> {
    let mut validation = Validation::new(algorithm);
    (validation.validate_exp, validation.validate_aud) = (false, false);
    let claims = jsonwebtoken::decode::<Value>(token, key, &validation).ok()?.claims;
    let expires_at = claims["exp"].as_i64()?.checked_mul(1000).filter(|expires_at| *expires_at > now_ms)?;
    Some((serde_json::from_value(claims).ok()?, expires_at))
}
