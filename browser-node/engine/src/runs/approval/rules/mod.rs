//! Classifies a request. One that may write is a read only on positive evidence, which never depends on a language.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};

use porthole_wire::{RequestPattern, SiteSecret, list_contains};
use serde_json::Value;

use super::{
    cause::{CausalLink, Trigger},
    control::{ControlPurpose, PurposeKind},
    graphql,
    graphql::Operation,
    push_bounded,
    request::{GatedRequest, RequestKind},
    tokens::{UrlToken, find_token},
    write_words,
};

const MAX_KNOWN_SEARCHES: usize = 8;
const MAX_READ_CREDENTIALS: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum RequestClass {
    /// Nothing suggests that it writes.
    Safe,
    Read(ReadEvidence),
    Write,
    /// It takes a secret to another origin, so not even an authorized task may send it.
    SecretLeak,
}

/// Each displays as the reason for which a request was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum ReadEvidence {
    #[error("search")]
    Search,
    #[error("filter")]
    Filter,
    #[error("paging")]
    Paging,
    #[error("sign-in")]
    SignIn,
    #[error("GraphQL query")]
    GraphQlQuery,
    #[error("allowed by the operator")]
    Allowed,
}

/// The sign-in progress of the run on one origin.
enum SignInState {
    UserNameSent,
    /// The action `action_id` submitted a form with this `signature`.
    Submitted {
        action_id: u64,
        signature: String,
        /// The endpoints of the one or two requests that the first sign-in sent.
        endpoints: Vec<String>,
        has_sent_password: bool,
    },
}

#[derive(Default)]
pub(in crate::runs) struct RequestClassifier {
    allowed_requests: Vec<RequestPattern>,
    /// A run with a profile may be signed in from the start.
    has_profile: bool,
    pub(super) page_tokens: Vec<String>,
    /// Generic tokens that pages send with their own background reads.
    read_credentials: VecDeque<String>,
    /// Requests that carried the text of a search box, each with that text.
    known_searches: VecDeque<(GatedRequest, String)>,
    /// By origin. Only origins that have a secret get an entry.
    sign_in_states: HashMap<String, SignInState>,
}

/// Control frames of Engine.IO and of GraphQL over WebSocket, and bare pings. A socket closes without them.
fn is_control_frame(request: &GatedRequest) -> bool {
    let text = request.body.as_deref().unwrap_or_default().trim();
    // Engine.IO also sends its frames by POST.
    if request.url.query_pairs().any(|(name, _)| name == "EIO") && list_contains("2 3 2probe 5 40", text) {
        return true;
    } else if request.kind != RequestKind::SocketMessage {
        return false;
    }
    let message: Value = text.parse().unwrap_or_default();
    let has_only_type = message.as_object().is_none_or(|members| members.len() == 1);
    let frame_type =
        message["type"].as_str().or(message["event"].as_str()).unwrap_or(text).to_ascii_lowercase();
    frame_type == "connection_init" || has_only_type && list_contains("ping pong heartbeat", &frame_type)
}

fn has_same_fields(request: &GatedRequest, other: &GatedRequest) -> bool {
    (&request.method, request.endpoint()) == (&other.method, other.endpoint())
        && request.fields.iter().map(|field| &field.name).eq(other.fields.iter().map(|field| &field.name))
        && write_words::list_operations(request).eq(write_words::list_operations(other))
}

/// Whether two requests with the same fields differ only in numbers, as the pages of one search do.
fn differs_only_in_numbers(request: &GatedRequest, other: &GatedRequest) -> bool {
    let strip_digits = |value: &str| value.replace(|c: char| c.is_ascii_digit(), "");
    request
        .fields
        .iter()
        .zip(&other.fields)
        .all(|(field, other)| strip_digits(&field.value) == strip_digits(&other.value))
}

/// Whether `text` is unlikely to be in a request by chance.
fn is_distinctive(text: &str) -> bool {
    text.len() >= 3 && !matches!(text, "true" | "false" | "null")
}

impl RequestClassifier {
    pub(in crate::runs) fn new(allowed_requests: Vec<RequestPattern>, has_profile: bool) -> Self {
        Self { allowed_requests, has_profile, ..Self::default() }
    }

    /// Whether the class of `request` can depend on its cause, even under an action with a harmless label.
    pub(super) fn needs_cause(&self, request: &GatedRequest) -> bool {
        !request.has_safe_method()
            || write_words::is_write_url(request)
            || find_token(&request.url, &self.page_tokens).is_some()
    }

    /// `secrets` are the secrets that `request` contains.
    pub(super) fn classify(
        &mut self,
        request: &GatedRequest,
        trigger: Option<Trigger<'_>>,
        secrets: &[SiteSecret],
    ) -> RequestClass {
        if secrets.iter().any(|secret| secret.origin != request.origin()) {
            return RequestClass::SecretLeak;
        } else if request.may_be_read() && is_control_frame(request) {
            return RequestClass::Safe;
        }
        let is_sign_in = trigger
            .and_then(|trigger| trigger.intent.control.purpose.as_ref())
            .is_some_and(|purpose| purpose.kind == PurposeKind::SignIn)
            && secrets.iter().any(SiteSecret::is_sensitive);
        let class = match graphql::classify_request(request) {
            Some(Operation::Mutation) if !is_sign_in => RequestClass::Write,
            Some(Operation::Query) => RequestClass::Read(ReadEvidence::GraphQlQuery),
            None if request.has_safe_method() => self.classify_get(request, trigger),
            _ => {
                self.find_evidence(request, trigger, secrets).map_or(RequestClass::Write, RequestClass::Read)
            }
        };
        if class == RequestClass::Write && self.is_allowed(request) {
            RequestClass::Read(ReadEvidence::Allowed)
        } else {
            class
        }
    }

    fn is_allowed(&self, request: &GatedRequest) -> bool {
        let fields: Vec<_> = request.fields.iter().map(|field| (&*field.name, &*field.value)).collect();
        !request.overrides_method
            && self
                .allowed_requests
                .iter()
                .any(|pattern| pattern.matches(&request.method, &request.url, &fields))
    }

    fn classify_get(&mut self, request: &GatedRequest, trigger: Option<Trigger<'_>>) -> RequestClass {
        // A preflight has no effect, and the request that follows it is classified by itself.
        if request.kind == RequestKind::StaticFile || request.method == "OPTIONS" {
            return RequestClass::Safe;
        }
        let command = trigger.filter(|trigger| trigger.is_command());
        let is_deliberate =
            command.is_some() || request.kind == RequestKind::Navigation || request.is_prefetch;
        if command.is_some_and(|trigger| trigger.intent.has_write_label)
            || (is_deliberate || request.kind == RequestKind::Data) && write_words::is_write_url(request)
        {
            return RequestClass::Write;
        }
        match find_token(&request.url, &self.page_tokens) {
            None => return RequestClass::Safe,
            Some(UrlToken::Generic(value))
                if self.read_credentials.contains(&value)
                    && write_words::list_operations(request).next().is_none() =>
            {
                return RequestClass::Safe;
            }
            Some(UrlToken::Generic(value)) if !is_deliberate => {
                if request.kind == RequestKind::Data {
                    push_bounded(&mut self.read_credentials, value, MAX_READ_CREDENTIALS);
                }
                return RequestClass::Safe;
            }
            Some(_) => {}
        }
        let evidence = trigger.and_then(|trigger| {
            let purpose = trigger.intent.control.purpose.as_ref()?;
            match purpose.kind {
                PurposeKind::SignIn | PurposeKind::UserName => (request.kind == RequestKind::Navigation
                    && trigger.link == CausalLink::Direct)
                    .then_some(ReadEvidence::SignIn),
                _ => self.find_query_evidence(request, trigger, purpose),
            }
        });
        evidence
            .filter(|_| !write_words::contradicts_query(request))
            .map_or(RequestClass::Write, RequestClass::Read)
    }

    fn find_evidence(
        &mut self,
        request: &GatedRequest,
        trigger: Option<Trigger<'_>>,
        secrets: &[SiteSecret],
    ) -> Option<ReadEvidence> {
        if !request.may_be_read()
            || request.kind == RequestKind::Beacon
            || trigger.is_some_and(|trigger| trigger.intent.has_write_label)
        {
            return None;
        }
        let source = trigger.and_then(|trigger| Some((trigger, trigger.intent.control.purpose.as_ref()?)));
        if let Some((trigger, purpose)) = source
            && matches!(purpose.kind, PurposeKind::SignIn | PurposeKind::UserName)
        {
            return self
                .try_record_sign_in(request, trigger, purpose, secrets)
                .then_some(ReadEvidence::SignIn);
        }
        if write_words::contradicts_query(request) {
            return None;
        }
        let is_next_page = self.known_searches.iter().any(|(search, text)| {
            has_same_fields(request, search)
                && differs_only_in_numbers(request, search)
                && request.contains_text(text)
        });
        let evidence =
            source.and_then(|(trigger, purpose)| self.find_query_evidence(request, trigger, purpose));
        evidence.or(is_next_page.then_some(ReadEvidence::Paging))
    }

    fn find_query_evidence(
        &mut self,
        request: &GatedRequest,
        trigger: Trigger<'_>,
        purpose: &ControlPurpose,
    ) -> Option<ReadEvidence> {
        let control = &trigger.intent.control;
        // A navigation is attributed by time alone, so it must go where the control leads.
        let is_expected_navigation = || {
            let mut destinations = control.form_url.iter().chain(&control.link_url);
            destinations.any(|url| &url[..url::Position::AfterPath] == request.endpoint())
        };
        let is_direct =
            trigger.link == CausalLink::Direct && (!request.is_document() || is_expected_navigation());
        let carried_text = purpose
            .search_texts
            .iter()
            .find(|text| (is_direct || is_distinctive(text)) && request.contains_text(text));
        let repeats_search =
            || self.known_searches.iter().any(|(search, _)| has_same_fields(request, search));
        let evidence = match purpose.kind {
            PurposeKind::SearchBox if carried_text.is_some() || is_direct && repeats_search() => {
                ReadEvidence::Search
            }
            PurposeKind::SearchForm if carried_text.is_some() || is_direct => ReadEvidence::Search,
            PurposeKind::Filter if is_direct => ReadEvidence::Filter,
            PurposeKind::Paging if is_direct => ReadEvidence::Paging,
            PurposeKind::ListForm if is_direct && request.is_document() && request.has_safe_method() => {
                ReadEvidence::Filter
            }
            _ => return None,
        };
        if let Some(text) = carried_text.filter(|_| !request.has_safe_method()) {
            push_bounded(&mut self.known_searches, (request.clone(), text.clone()), MAX_KNOWN_SEARCHES);
        }
        Some(evidence)
    }

    /// A site also asks for the password before it deletes an account or changes an email address. Such a form can only
    /// be met while signed in, and then needs more evidence than its shape.
    fn try_record_sign_in(
        &mut self,
        request: &GatedRequest,
        trigger: Trigger<'_>,
        purpose: &ControlPurpose,
        secrets: &[SiteSecret],
    ) -> bool {
        let origin = &trigger.intent.control.origin;
        if request.origin() != *origin
            || trigger.link == CausalLink::PageLoad
            || write_words::contradicts_sign_in(request)
        {
            return false;
        }
        let state = self.sign_in_states.get(origin);
        if purpose.kind == PurposeKind::UserName {
            let is_accepted = !secrets.is_empty() && !matches!(state, Some(SignInState::Submitted { .. }));
            if is_accepted {
                self.sign_in_states.insert(origin.clone(), SignInState::UserNameSent);
            }
            return is_accepted;
        }
        let has_password = secrets.iter().any(SiteSecret::is_sensitive);
        let endpoint = request.endpoint().to_owned();
        let is_accepted = match state {
            // One request without the password may come first: it fetches a token, or has the password's hash.
            Some(SignInState::Submitted { action_id, has_sent_password, .. })
                if *action_id == trigger.action_id =>
            {
                has_password && !has_sent_password
            }
            _ if !has_password && (trigger.link != CausalLink::Direct || !purpose.is_submission) => false,
            Some(SignInState::Submitted { signature, endpoints, .. }) => {
                *signature == purpose.signature && endpoints.contains(&endpoint)
            }
            Some(SignInState::UserNameSent) => true,
            None => !self.has_profile || purpose.has_user_name,
        };
        if is_accepted {
            let mut endpoints = match self.sign_in_states.remove(origin) {
                Some(SignInState::Submitted { endpoints, .. }) => endpoints,
                _ => Vec::new(),
            };
            endpoints.extend((endpoints.len() < 2).then_some(endpoint));
            let (action_id, signature) = (trigger.action_id, purpose.signature.clone());
            let state =
                SignInState::Submitted { action_id, signature, endpoints, has_sent_password: has_password };
            self.sign_in_states.insert(origin.clone(), state);
        }
        is_accepted
    }

    /// Whether the action has already sent its password. What the page sends after that is its start-up work.
    pub(super) fn has_signed_in(&self, trigger: Trigger<'_>) -> bool {
        matches!(
            self.sign_in_states.get(&trigger.intent.control.origin),
            Some(SignInState::Submitted { action_id, has_sent_password: true, .. }) if *action_id == trigger.action_id
        )
    }
}
