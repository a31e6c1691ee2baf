//! The client for a model behind an OpenAI-compatible endpoint.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use http::{Request, header};
use porthole_wire::AddressFilter;
use serde_json::{Value, json};

use super::{decision, prompt};
use crate::context::{backends::Backends, settings::ModelSettings};

const MAX_COMPLETION_TOKENS: u32 = 2_000;
const MAX_RESPONSE_BYTES: usize = 1 << 20;
/// Estimated token count of the markup that a server adds around messages.
const MESSAGE_OVERHEAD_TOKENS: f64 = 200.0;

pub(super) struct Completion {
    pub(super) text: String,
    /// `None` if the server did not count the tokens.
    pub(super) cost_dollars: Option<f64>,
}

/// The messages never quote the provider's response, which may contain an API key.
#[derive(Debug, thiserror::Error)]
pub(super) enum ModelError {
    #[error("The model did not respond in time.")]
    TimedOut,
    #[error("The model could not be reached.")]
    Unreachable,
    #[error("The model is rate-limited or overloaded (HTTP {0}).")]
    Busy(u16, Option<Duration>),
    #[error(
        "The model's server refused the request (HTTP {0}). The operator must check PORTHOLE_MODEL_URL, PORTHOLE_MODEL and PORTHOLE_MODEL_KEY."
    )]
    Rejected(u16),
}

impl ModelSettings {
    pub(crate) fn host(&self) -> &str {
        self.url.host_str().unwrap_or_default()
    }

    pub(super) fn build_request_body(&self, prompt: &str) -> String {
        // OpenAI's newer models refuse the older name, which is the only one that some other servers know.
        let is_openai =
            self.url.domain().is_some_and(|host| host == "api.openai.com" || host.ends_with(".azure.com"));
        let limit_key = if is_openai { "max_completion_tokens" } else { "max_tokens" };
        json!({
            "model": self.name,
            "messages": [{ "role": "system", "content": prompt::SYSTEM_PROMPT }, { "role": "user", "content": prompt }],
            "response_format": { "type": "json_schema", "json_schema": { "name": "decision", "schema": *decision::RESPONSE_FORMAT_SCHEMA } },
            limit_key: MAX_COMPLETION_TOKENS,
        })
        .to_string()
    }

    fn compute_cost(&self, tokens: [f64; 2]) -> f64 {
        self.prices.map_or(0.0, |prices| (tokens[0] * prices[0] + tokens[1] * prices[1]) / 1e6)
    }

    /// Returns an upper bound in dollars for a request with `body`, assuming one token per byte.
    pub(super) fn estimate_max_cost(&self, body: &str) -> f64 {
        self.compute_cost([
            f64::from(u32::try_from(body.len()).unwrap_or(u32::MAX)) + MESSAGE_OVERHEAD_TOKENS,
            MAX_COMPLETION_TOKENS.into(),
        ])
    }

    pub(super) async fn request_completion(
        &self,
        services: &Backends,
        body: String,
    ) -> Result<Completion, ModelError> {
        let mut request = Request::post(self.url.as_str()).header(header::CONTENT_TYPE, "application/json");
        if let Some(key) = &self.api_key {
            request = request.header(header::AUTHORIZATION, format!("Bearer {}", key.expose()));
        }
        let completion = async {
            // The operator configured this URL, and it is often on a private network.
            let response = services
                .http
                .send(
                    request.body(Bytes::from(body)).or(Err(ModelError::Unreachable))?,
                    AddressFilter::AnyAddress,
                )
                .await;
            let (head, mut chunks) = response.or(Err(ModelError::Unreachable))?.into_parts();
            let retry_after = head
                .headers
                .get(header::RETRY_AFTER)
                .and_then(|value| value.to_str().ok()?.parse().ok())
                .map(Duration::from_secs);
            match head.status.as_u16() {
                200..=299 => {}
                status @ (408 | 429 | 500..) => return Err(ModelError::Busy(status, retry_after)),
                status => return Err(ModelError::Rejected(status)),
            }
            let mut bytes = Vec::new();
            while let Some(chunk) = chunks.next().await.filter(|_| bytes.len() <= MAX_RESPONSE_BYTES) {
                bytes.extend(chunk.or(Err(ModelError::Unreachable))?);
            }
            let reply: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            // Model routers report an upstream outage with a 2xx status.
            if reply["choices"][0].is_null() && !reply["error"].is_null() {
                return Err(ModelError::Busy(head.status.as_u16(), retry_after));
            }
            let get_token_count = |name: &str| reply["usage"][name].as_f64().filter(|tokens| *tokens > 0.0);
            Ok(Completion {
                text: reply["choices"][0]["message"]["content"].as_str().unwrap_or_default().to_owned(),
                cost_dollars: get_token_count("prompt_tokens")
                    .zip(get_token_count("completion_tokens"))
                    .map(|tokens| self.compute_cost(tokens.into())),
            })
        };
        services
            .clock
            .timeout(Duration::from_secs(self.timeout_seconds), completion)
            .await
            .unwrap_or(Err(ModelError::TimedOut))
    }
}
