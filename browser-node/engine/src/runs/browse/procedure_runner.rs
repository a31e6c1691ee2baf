//! Executes procedures for the learner. The gate aborts every request that it would otherwise hold.

use futures::{FutureExt, future::BoxFuture};
use porthole_recipe::{
    BrowserAction, InputValues, Locator, Procedure, RecipeError, SiteSession, is_sign_in_url,
    learn::{Browser, PageSnapshot, Trace},
};
use porthole_wire::{Action, JobError, SiteSecret, StepResult, TextRange, WebUrl, limits};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};
use url::Url;

use super::{BrowseExecutor, actions::StepError};
use crate::{
    cdp::commands::UntypedCommand,
    job::Deadline,
    lock,
    runs::{approval::ApprovalGate, pages::network_recorder::NetworkRecording},
};

/// The user name and the password may be on separate pages.
const MAX_SIGN_IN_PAGES: usize = 2;

pub(in crate::runs) struct ProcedureRunner<'a> {
    browse_executor: &'a mut BrowseExecutor,
    /// Consumed by the first sign-in attempt.
    secrets: Vec<SiteSecret>,
    session: Option<SiteSession>,
    login_url: Option<Url>,
    expires_at: Instant,
}

/// The refs of a sign-in form's fields.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SignInForm {
    url: Url,
    user: Option<u32>,
    password: Option<u32>,
    /// Whether the page has little content besides the form.
    has_little_content: bool,
}

impl From<StepError> for RecipeError {
    fn from(step_error: StepError) -> Self {
        match step_error {
            StepError::Rejected(_) => Self::ControlNotFound,
            StepError::Failed(error) => error.into(),
        }
    }
}

impl<'a> ProcedureRunner<'a> {
    pub(in crate::runs) fn new(
        browse_executor: &'a mut BrowseExecutor,
        secrets: Vec<SiteSecret>,
        expires_at: Instant,
    ) -> Self {
        Self { browse_executor, secrets, session: None, login_url: None, expires_at }
    }

    async fn execute_action(&mut self, action: Action) -> Result<(), RecipeError> {
        let deadline = Deadline::from_timeout_ms(limits::DEFAULT_TIMEOUT_MS);
        self.browse_executor.execute_action(&action, deadline).await?;
        Ok(self
            .browse_executor
            .observe_page(&mut StepResult::default(), TextRange { offset: 0, max_chars: 0 }, deadline)
            .await?)
    }

    async fn call_script<T: DeserializeOwned>(&self, arguments: &[Value]) -> Result<T, RecipeError> {
        let result = self
            .browse_executor
            .controls
            .main_frame
            .as_ref()
            .ok_or(JobError::NoSuchPage)?
            .call_script(arguments)
            .await
            .map_err(JobError::from)?;
        serde_json::from_value(result).or(Err(RecipeError::SchemaChanged))
    }

    /// The script returns the ref in an array, because a bare `null` is indistinguishable from a script failure.
    async fn find_ref(&self, arguments: &[Value]) -> Result<Option<u32>, RecipeError> {
        Ok(self.call_script::<[Option<u32>; 1]>(arguments).await?[0])
    }

    async fn locate_control(&self, locator: &Locator) -> Result<u32, RecipeError> {
        self.find_ref(&[json!("resolveLocator"), json!(locator)]).await?.ok_or(RecipeError::ControlNotFound)
    }

    async fn open_in_new_page(&mut self, url: &Url) -> Result<(), RecipeError> {
        let web_url = url.as_str().parse::<WebUrl>().or(Err(JobError::RefusedScheme))?;
        let pages = &self.browse_executor.pages;
        *lock(&pages.recording) = Some(NetworkRecording::default());
        let previous_targets: Vec<_> =
            pages.state.borrow().pages.iter().map(|page| page.target_id.clone()).collect();
        let target = pages.create_page().await?;
        for other in previous_targets {
            pages.close_target(&other).await?;
        }
        pages.activate_target(&target);
        if self.session.is_none()
            && let Some((page, _)) = pages.get_active_page()
        {
            let origin = json!({ "origin": url.origin().ascii_serialization(), "storageTypes": "all" });
            let clear_commands = (
                pages.session().call_ignoring_result(UntypedCommand("Storage.clearCookies", json!({}))),
                page.call_ignoring_result(UntypedCommand("Storage.clearDataForOrigin", origin)),
            );
            futures::try_join!(clear_commands.0, clear_commands.1).map_err(JobError::from)?;
        }
        *lock(&pages.recording) = Some(NetworkRecording::default());
        pages.with_gate(ApprovalGate::begin_trial);
        let open_result = self.execute_action(Action::Open(web_url)).await;
        open_result.map_err(|error| if self.has_refused_action() { RecipeError::WriteBlocked } else { error })
    }

    fn has_refused_action(&self) -> bool {
        self.browse_executor.pages.state.borrow().gate.trial_outcome().has_refused_action
    }

    async fn is_on_login_page(&self, requested_url: &Url) -> Result<bool, RecipeError> {
        let SignInForm { url, password, has_little_content, .. } =
            self.call_script(&[json!("findSignInForm")]).await?;
        Ok(password.is_some() && has_little_content || is_sign_in_url(&url) && !is_sign_in_url(requested_url))
    }

    async fn sign_in(&mut self) -> Result<(), RecipeError> {
        self.login_url = Some(self.call_script::<SignInForm>(&[json!("findSignInForm")]).await?.url);
        let mut secrets = std::mem::take(&mut self.secrets);
        secrets.retain(|site_secret| {
            self.login_url
                .as_ref()
                .is_some_and(|page| page.origin().ascii_serialization() == site_secret.origin)
        });
        let sign_in_error =
            if self.session.is_some() { RecipeError::SessionRejected } else { RecipeError::SignInRequired };
        let password_secret =
            secrets.iter().find(|site_secret| site_secret.name.contains("pass")).ok_or(sign_in_error)?;
        self.session = Some(SiteSession::default());
        for _ in 0..MAX_SIGN_IN_PAGES {
            let SignInForm { user, password, .. } = self.call_script(&[json!("findSignInForm")]).await?;
            let user_name_entry = user.zip(secrets.iter().find(|site_secret| !site_secret.is_sensitive()));
            for (field, site_secret) in user_name_entry.into_iter().chain(password.zip(Some(password_secret)))
            {
                self.execute_action(Action::FillSecret(field, site_secret.clone()))
                    .await
                    .or(Err(RecipeError::SessionRejected))?;
            }
            self.submit_field(password.or(user).ok_or(RecipeError::SessionRejected)?, None).await?;
            if password.is_some() {
                break;
            }
        }
        Ok(())
    }

    fn count_requests(&self) -> usize {
        lock(&self.browse_executor.pages.recording).as_ref().map_or(0, NetworkRecording::request_count)
    }

    /// `baseline_count` is the number of recorded requests before `field` was filled.
    async fn submit_field(&mut self, field: u32, baseline_count: Option<usize>) -> Result<(), RecipeError> {
        let initial_count = baseline_count.unwrap_or_else(|| self.count_requests());
        self.execute_action(Action::Press(Some(field), "Enter".to_owned())).await?;
        if self.count_requests() == initial_count
            && !self.has_refused_action()
            && let Some(button) = self.find_ref(&[json!("findSearchButtonRef"), json!(field)]).await?
        {
            self.execute_action(Action::Click(button)).await?;
        }
        Ok(())
    }

    async fn execute_actions(
        &mut self,
        actions: &[BrowserAction],
        values: &InputValues,
    ) -> Result<(), RecipeError> {
        let mut last_filled = None;
        for action in actions {
            match action {
                BrowserAction::Fill(locator, input_value) => {
                    let (field, text) =
                        (self.locate_control(locator).await?, input_value.resolve_text(values));
                    last_filled = Some((locator, self.count_requests()));
                    self.browse_executor
                        .execute_action(
                            &Action::Fill(field, text.to_owned()),
                            Deadline::from_timeout_ms(limits::DEFAULT_TIMEOUT_MS),
                        )
                        .await?;
                    // Some pages listen for key events instead of `input` events.
                    self.execute_action(Action::Press(None, "End".to_owned())).await?;
                }
                BrowserAction::Select(locator, option) => {
                    self.execute_action(Action::Select(self.locate_control(locator).await?, option.clone()))
                        .await?;
                }
                BrowserAction::Check(locator, should_check) => {
                    self.execute_action(Action::Check(self.locate_control(locator).await?, *should_check))
                        .await?;
                }
                BrowserAction::Click(locator) => {
                    self.execute_action(Action::Click(self.locate_control(locator).await?)).await?;
                }
                BrowserAction::Submit => {
                    let (locator, baseline_count) = last_filled.ok_or(RecipeError::ControlNotFound)?;
                    self.submit_field(self.locate_control(locator).await?, Some(baseline_count)).await?;
                }
            }
        }
        Ok(())
    }

    async fn run_procedure(
        &mut self,
        procedure: &Procedure,
        values: &InputValues,
    ) -> Result<Trace, RecipeError> {
        let url = procedure.build_start_url(values)?;
        loop {
            self.open_in_new_page(&url).await?;
            if !self.is_on_login_page(&url).await? {
                self.execute_actions(&procedure.actions, values).await?;
                if !self.is_on_login_page(&url).await? {
                    return self.capture_trace().await;
                }
            }
            self.sign_in().await?;
        }
    }

    async fn capture_trace(&mut self) -> Result<Trace, RecipeError> {
        let pages = &self.browse_executor.pages;
        let survey: PageSnapshot = self
            .call_script(&[json!("capturePage"), json!(porthole_recipe::MAX_RESPONSE_BODY_BYTES)])
            .await?;
        if survey.markup.len() >= porthole_recipe::MAX_RESPONSE_BODY_BYTES {
            return Err(RecipeError::TooLarge);
        }
        let mut session = SiteSession::default();
        let cookie_response: Value = pages
            .session()
            .call(UntypedCommand("Storage.getCookies", json!({})))
            .await
            .map_err(JobError::from)?;
        for (url, header) in
            cookie_response["cookies"].as_array().into_iter().flatten().filter_map(build_set_cookie_header)
        {
            session.add_cookies(&url, [&*header].into_iter());
        }
        if self.session.is_some() {
            session.storage = self.call_script(&[json!("readLocalStorage")]).await?;
            self.session = Some(session.clone());
        }
        let recording = lock(&pages.recording).clone().unwrap_or_default();
        let status = pages.state.borrow().pages.last().and_then(|page| page.status).unwrap_or(200);
        let exchanges = recording.into_exchanges().await;
        Ok(Trace {
            exchanges,
            status,
            snapshot: survey,
            session,
            has_blocked_action: self.has_refused_action(),
            has_blocked_request: pages.state.borrow().gate.trial_outcome().has_blocked_request,
        })
    }
}

/// Converts a CDP `cookie` to a `Set-Cookie` header value, with a URL that could have sent it.
fn build_set_cookie_header(cookie: &Value) -> Option<(Url, String)> {
    let [name, value, domain, path] =
        ["name", "value", "domain", "path"].map(|key| cookie[key].as_str().unwrap_or_default());
    let scope = if domain.starts_with('.') { format!("; Domain={domain}") } else { String::new() };
    let secure = if cookie["secure"] == true { "; Secure" } else { "" };
    Some((
        format!("https://{}/", domain.trim_start_matches('.')).parse().ok()?,
        format!("{name}={value}; Path={path}{scope}{secure}"),
    ))
}

impl Browser for ProcedureRunner<'_> {
    fn run_procedure<'a>(
        &'a mut self,
        procedure: &'a Procedure,
        values: &'a InputValues,
    ) -> BoxFuture<'a, Result<Trace, RecipeError>> {
        timeout_at(self.expires_at, self.run_procedure(procedure, values))
            .map(|result| result.unwrap_or(Err(RecipeError::LearningTimeout)))
            .boxed()
    }

    fn load_next_page(&mut self, control: Option<u32>) -> BoxFuture<'_, Result<Trace, RecipeError>> {
        let expires_at = self.expires_at;
        let load_next_page = async move {
            self.execute_action(control.map_or(Action::ScrollToEnd, Action::Click)).await?;
            self.capture_trace().await
        };
        timeout_at(expires_at, load_next_page)
            .map(|result| result.unwrap_or(Err(RecipeError::LearningTimeout)))
            .boxed()
    }

    fn get_login_url(&self) -> Option<Url> {
        self.login_url.clone()
    }

    fn get_session(&self) -> Option<SiteSession> {
        self.session.clone()
    }
}
