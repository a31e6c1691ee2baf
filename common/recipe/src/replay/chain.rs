//! Sends a chain of requests, each rendered from the call's inputs and the earlier responses.

use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    RecipeError, ReplayHost, SiteResponse, SiteSession, SiteToolCall,
    format::{request::RequestTemplate, template::TemplatePart},
};

pub(crate) const MAX_CHAIN_REQUESTS: usize = 6;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct RequestChain(pub(crate) Vec<RequestTemplate>);

/// The reason that a request of a chain was not sent.
enum ChainInterrupt {
    /// The list in an earlier response from which this request takes a value was empty.
    EmptyResult,
    Failed(RecipeError),
}

impl From<RecipeError> for ChainInterrupt {
    fn from(error: RecipeError) -> Self {
        Self::Failed(error)
    }
}

impl RequestChain {
    pub(crate) fn is_valid(&self) -> bool {
        (1..=MAX_CHAIN_REQUESTS).contains(&self.0.len()) && self.0.iter().all(RequestTemplate::is_valid)
    }

    /// Returns the last response, or `None` if an earlier response had an empty list where a later request needs a
    /// value.
    pub(crate) async fn run(
        &self,
        host: &dyn ReplayHost,
        session: &mut SiteSession,
        call: &SiteToolCall,
    ) -> Result<Option<SiteResponse>, RecipeError> {
        let mut responses: Vec<(usize, SiteResponse)> = Vec::new();
        for request in &self.0 {
            let resolve = |part: &TemplatePart| resolve_part(part, host, session, call, &responses);
            match request.build(&resolve, &format!("{:016x}{:016x}", host.random_u64(), host.random_u64())) {
                Ok(http_request) => {
                    responses.push((request.exchange_index, session.fetch(host, http_request).await?));
                }
                Err(ChainInterrupt::EmptyResult) => return Ok(None),
                Err(ChainInterrupt::Failed(error)) => return Err(error),
            }
        }
        Ok(responses.pop().map(|(_, response)| response))
    }
}

fn resolve_part(
    part: &TemplatePart,
    host: &dyn ReplayHost,
    session: &SiteSession,
    call: &SiteToolCall,
    responses: &[(usize, SiteResponse)],
) -> Result<String, ChainInterrupt> {
    let page = call.page.as_deref().unwrap_or_default();
    Ok(match part {
        TemplatePart::Text(text) => text.clone(),
        TemplatePart::Input(name, encoding) => {
            encoding.encode(call.values.get(name).ok_or(RecipeError::SchemaChanged)?)?
        }
        TemplatePart::ResponseValue(number, source) => {
            let (_, response) = responses
                .iter()
                .find(|(request_number, _)| request_number == number)
                .ok_or(RecipeError::SchemaChanged)?;
            response.check_head()?;
            match source.extract_value(response) {
                Some(value) => value,
                None if source.is_in_empty_list(response) => return Err(ChainInterrupt::EmptyResult),
                None => return Err(super::static_page::classify_unexpected_response(response).into()),
            }
        }
        TemplatePart::Cookie(name) => session.get_cookie(name).ok_or(RecipeError::SchemaChanged)?,
        TemplatePart::StorageValue(key, source) => {
            let (stored, blank_url) = (session.storage.get(key).cloned(), Url::parse("about:blank").ok());
            stored
                .zip(blank_url)
                .and_then(|(text, url)| source.extract_value(&SiteResponse::from_body(&url, text)))
                .ok_or(RecipeError::SignInRequired)?
        }
        TemplatePart::Page { first, step } => first
            .saturating_add(step.saturating_mul(page.parse::<u64>().unwrap_or(1).saturating_sub(1)))
            .to_string(),
        TemplatePart::Cursor(encoding) => encoding.encode(page)?,
        TemplatePart::Timestamp { is_in_ms } => {
            (host.now_ms() / if *is_in_ms { 1 } else { 1000 }).to_string()
        }
        TemplatePart::Random(pattern) => {
            let random_digit = || char::from_digit((host.random_u64() % 16) as u32, 16).unwrap_or('0');
            pattern.chars().map(|c| if c == 'x' { random_digit() } else { c }).collect()
        }
    })
}
