//! Runs one job in one tab: navigates to the URL, waits for the page to settle, and extracts the requested content.

use std::time::Duration;

use porthole_wire::{Format, JobError, JobStage, Screenshot, WaitUntil, Warning, limits};
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    blocking,
    capture::PageCapture,
    capture_choice::{CaptureChoice, is_superset_capture, select_capture},
    dom::FrameReader,
    heuristics,
    options::ReadOptions,
    result::{ResultBuilder, VisitOutput},
    screenshot,
    settle::settler::{DeadlineExceeded, PageSettler},
    tab::{LoadTermination, Tab, TabState},
};
use crate::{
    cdp::commands::page,
    job::{Deadline, ProgressReporter, millis_to_duration},
};

/// Maximum time for a page to settle, in addition to the waits that the caller requested.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(20);
/// A capture fails if the page navigates during it.
const MAX_CAPTURE_ATTEMPTS: usize = 3;
/// Bounds the scroll steps over all the virtualized lists of a page.
const MAX_COLLECTION_STEPS: usize = 250;

struct PageVisit<'a> {
    tab: &'a Tab,
    options: &'a ReadOptions,
    deadline: Deadline,
    settler: PageSettler<'a>,
    /// The best capture so far. Advancing the page's clock can remove content as well as add it.
    best_capture: Option<PageCapture>,
    screenshot: Option<Screenshot>,
}

/// Runs the reader script before a job arrives, so that the renderer has already compiled it.
pub(super) async fn warm_up_tab(tab: &Tab) {
    FrameReader::preinstall(tab);
    async { FrameReader::for_main_frame(tab).await?.warm_up().await }.await.ok();
}

/// If `may_defer_media` is set, loads only the images, fonts and media that the result needs.
pub(super) async fn visit_page(
    tab: &Tab,
    options: &ReadOptions,
    may_defer_media: bool,
    deadline: Deadline,
    progress: &mut ProgressReporter,
) -> Result<VisitOutput, JobError> {
    // What the caller waits for may depend on any image.
    let needs_all_media = options.format == Format::Screenshot
        || options.wait_for_selector.is_some()
        || options.wait_ms > 0
        || options.wait_until.iter().any(|wait| *wait != WaitUntil::DomContentLoaded);
    tab.update_state(|state| {
        state.is_read_job = !options.is_export;
        state.deferred_media.is_enabled = may_defer_media && !needs_all_media;
    });
    if options.format == Format::Screenshot {
        tab.set_rasterizing(true);
    }
    let mut visit = PageVisit {
        tab,
        options,
        deadline,
        settler: PageSettler::new(tab, progress),
        best_capture: None,
        screenshot: None,
    };
    let render_result = tokio::select! {
        biased;
        termination = tab.wait_for_termination() => Err(termination),
        render_result = timeout_at(deadline.expires_at, visit.render_page()) => render_result
            .unwrap_or(Err(JobError::Deadline(deadline.timeout_ms)))
            .map_err(|error| tab.state().termination.clone().unwrap_or(LoadTermination::Failed(error))),
    };
    let PageVisit { settler, best_capture, screenshot, .. } = visit;
    // A screenshot that timed out is an error, even if the text was captured.
    let best_capture = best_capture.filter(|_| options.format != Format::Screenshot || render_result.is_ok());
    let mut warnings = settler.warnings;
    let capture = match (render_result, best_capture) {
        (Ok(()), Some(best_capture)) => {
            let loss_warning = blocking::detect_lost_text(tab, &best_capture).await;
            tab.update_state(|state| state.may_have_lost_text |= loss_warning.is_some());
            warnings.extend(loss_warning);
            best_capture
        }
        (Err(LoadTermination::Failed(JobError::Deadline(_))), Some(best_capture)) => {
            warnings.push(Warning::NeverSettled);
            best_capture
        }
        (Err(LoadTermination::Failed(error @ (JobError::Crashed | JobError::BrowserLost))), _) => {
            return Err(error);
        }
        (Err(termination), Some(best_capture))
            if !heuristics::is_near_empty(best_capture.get_visible_text()) =>
        {
            warnings.push(if matches!(termination, LoadTermination::RawResponse(_)) {
                Warning::ContentReplacedAfterLoad
            } else {
                Warning::NavigationFailed
            });
            best_capture
        }
        (Err(LoadTermination::RawResponse(raw_response)), _) => {
            return ResultBuilder { tab, options, deadline }.build_from_raw_response(raw_response).await;
        }
        (Err(LoadTermination::Failed(error)), _) => return Err(error),
        (Ok(()), None) => return Err(JobError::Deadline(deadline.timeout_ms)),
    };
    ResultBuilder { tab, options, deadline }.build_from_capture(capture, warnings, screenshot).await
}

impl PageVisit<'_> {
    async fn render_page(&mut self) -> Result<(), JobError> {
        self.validate_selectors().await?;
        let navigation_deadline = self.navigate().await?;
        self.settler.progress.report(JobStage::Rendering);
        self.apply_requested_waits(navigation_deadline).await?;
        let settle_result = self.settler.settle().await;
        self.capture_and_keep_best(settle_result).await?;
        if settle_result.is_ok() {
            self.trigger_deferred_content().await?;
        }
        self.fall_back_to_noscript().await?;
        if self.options.format != Format::Screenshot {
            return self.collect_virtualized_lists().await;
        }
        if self.best_capture.as_ref().is_some_and(|capture| capture.match_count != Some(0)) {
            self.screenshot =
                Some(screenshot::capture_screenshot(self.tab, self.options, &mut self.settler).await?);
        }
        Ok(())
    }

    /// Scrolls through the lists that render only their rows in view, and captures the page with all the rows.
    async fn collect_virtualized_lists(&mut self) -> Result<(), JobError> {
        let recycles_rows = self.settler.recycles_rows();
        let mut readers =
            self.best_capture.as_ref().map_or_default(|capture| capture.uncollected_frames.clone());
        // A frame that has already been collected ends at its first step.
        if recycles_rows {
            readers.push(FrameReader::for_main_frame(self.tab).await?);
        }
        if readers.is_empty() {
            return Ok(());
        }
        self.settler.deadline = self.deadline.get_wait_deadline();
        let mut step_count = 0;
        for reader in &readers {
            loop {
                step_count += 1;
                let has_timed_out = Instant::now() >= self.settler.deadline;
                self.tab.update_state(|state| state.has_expired_wait |= has_timed_out);
                let is_last_step = step_count >= MAX_COLLECTION_STEPS || has_timed_out;
                match reader.run_collection_step(recycles_rows, is_last_step).await {
                    Ok(true) => self.settler.render_after_scroll().await.unwrap_or_default(),
                    Ok(false) => break,
                    Err(_) => break self.settler.add_warning(Warning::InfiniteScroll),
                }
            }
        }
        let capture = self.capture_page().await?;
        if self.best_capture.as_ref().is_none_or(|best_capture| is_superset_capture(&capture, best_capture)) {
            self.best_capture = Some(capture);
        } else {
            self.settler.add_warning(Warning::ContentReplacedAfterLoad);
        }
        Ok(())
    }

    /// Switches to the no-JavaScript version of a page whose scripts rendered nothing.
    async fn fall_back_to_noscript(&mut self) -> Result<(), JobError> {
        let is_empty_app_shell = self.best_capture.as_ref().is_some_and(|best_capture| {
            let is_failure = |warning: &Warning| {
                matches!(warning, Warning::RequestsFailed { .. } | Warning::RequestsRefused { .. })
            };
            (best_capture.appears_incomplete || best_capture.warnings.iter().any(is_failure))
                && heuristics::is_near_empty(best_capture.get_visible_text())
        });
        let show_future =
            async { FrameReader::for_main_frame(self.tab).await?.show_noscript_content().await };
        if is_empty_app_shell && self.options.format != Format::Html && show_future.await.unwrap_or(false) {
            let settle_result = self.settler.wait_until_loaded().await;
            self.settler.add_warning(Warning::NoscriptFallback);
            self.best_capture = None;
            self.capture_and_keep_best(settle_result).await?;
        }
        Ok(())
    }

    /// Runs before any request is sent.
    async fn validate_selectors(&self) -> Result<(), JobError> {
        let selector_arguments =
            [("selector", &self.options.selector), ("waitForSelector", &self.options.wait_for_selector)];
        for (argument, selector) in selector_arguments {
            if let Some(selector) = selector
                && !FrameReader::for_main_frame(self.tab).await?.is_valid_selector(selector).await?
            {
                return Err(JobError::BadSelector(argument.to_owned()));
            }
        }
        Ok(())
    }

    /// Navigates to the URL. Returns the navigation deadline.
    async fn navigate(&mut self) -> Result<Instant, JobError> {
        let Self { tab, options, deadline, .. } = *self;
        let timeout_ms =
            options.navigation_timeout_ms.map_or(deadline.timeout_ms, |ms| ms.min(deadline.timeout_ms));
        let navigation_deadline = Instant::now() + millis_to_duration(timeout_ms);
        let wait_deadline = navigation_deadline.min(deadline.get_wait_deadline());
        tab.session.send_no_wait(page::Navigate { url: options.url.to_string() });
        let has_page = |state: &TabState| state.document_count > 0;
        if !tab.wait_until(wait_deadline, has_page).await {
            if options.best_attempt {
                tab.truncate_body();
            }
            // Expires just before the job's deadline, whose error message is less specific.
            let final_deadline = (navigation_deadline
                + Duration::from_millis(if options.best_attempt { 300 } else { 0 }))
            .min(deadline.expires_at - Duration::from_millis(5));
            if !tab.wait_until(final_deadline, has_page).await {
                return Err(JobError::NoAnswer(timeout_ms));
            }
        }
        for &wait in &options.wait_until {
            if !tab.wait_until(wait_deadline, |state| state.milestones.contains(&wait)).await {
                if !options.best_attempt {
                    return Err(JobError::WaitMissed { wait, ms: timeout_ms });
                }
                self.settler.add_warning(Warning::WaitTimedOut(wait));
            }
        }
        Ok(wait_deadline)
    }

    async fn apply_requested_waits(&mut self, navigation_deadline: Instant) -> Result<(), JobError> {
        let wait_deadline = self.deadline.get_wait_deadline();
        if let Some(selector) = &self.options.wait_for_selector {
            self.settler.progress.report(JobStage::WaitingForCondition);
            self.settler.deadline =
                wait_deadline.min(Instant::now() + millis_to_duration(limits::MAX_READ_WAIT_MS));
            self.settler
                .wait_for_selector(selector)
                .await
                .map_err(|DeadlineExceeded| JobError::SelectorTimeout(selector.clone()))?;
        }
        let wait = millis_to_duration(self.options.wait_ms);
        self.settler.deadline = navigation_deadline.min(Instant::now() + SETTLE_TIMEOUT);
        if !wait.is_zero() {
            self.settler.use_wall_clock();
            self.settler.progress.report(JobStage::WaitingForCondition);
            self.settler.deadline =
                self.settler.deadline.min(wait_deadline.checked_sub(wait).unwrap_or(wait_deadline));
            // A timeout here means only that the wait starts before the page has loaded.
            self.settler.wait_until_loaded().await.ok();
            let end = Instant::now() + wait;
            sleep_until(
                end.min(self.deadline.expires_at - millis_to_duration(self.deadline.timeout_ms / 10)),
            )
            .await;
            self.settler.deadline = wait_deadline.min(end + SETTLE_TIMEOUT);
        }
        Ok(())
    }

    /// Triggers a settled page's deferred content by scrolling, running late timers and polling.
    async fn trigger_deferred_content(&mut self) -> Result<(), JobError> {
        if self.is_page_incomplete() {
            self.settler.load_all_media().await.ok();
        }
        let mut settle_result = self.settler.scroll_to_end().await;
        self.capture_and_keep_best(settle_result).await?;
        if settle_result.is_ok() {
            settle_result = self.settler.run_late_timers(self.is_page_incomplete()).await;
            self.capture_and_keep_best(settle_result).await?;
        }
        let grace_deadline = Instant::now()
            + self.settler.compute_grace_period(
                self.best_capture
                    .as_ref()
                    .is_some_and(|best_capture| !heuristics::is_near_empty(best_capture.get_visible_text())),
            );
        while settle_result.is_ok() && self.is_page_incomplete() && Instant::now() < grace_deadline {
            settle_result = self.settler.poll_until_settled().await;
            self.capture_and_keep_best(settle_result).await?;
        }
        Ok(())
    }

    /// Returns `false` after `Warning::InfiniteScroll`, because a feed that is no longer scrolled keeps showing its spinner.
    fn is_page_incomplete(&self) -> bool {
        let is_incomplete = |best_capture: &PageCapture| {
            best_capture.appears_incomplete || best_capture.match_count == Some(0)
        };
        !self.settler.warnings.contains(&Warning::InfiniteScroll)
            && self.best_capture.as_ref().is_some_and(is_incomplete)
    }

    /// Captures the page if its version changed, and stores the better capture in `best_capture`.
    async fn capture_and_keep_best(
        &mut self,
        settle_result: Result<(), DeadlineExceeded>,
    ) -> Result<(), JobError> {
        if settle_result.is_err() {
            self.settler.stop_waiting().await;
        }
        if self
            .best_capture
            .as_ref()
            .is_some_and(|best_capture| best_capture.version == self.settler.get_page_version())
        {
            return Ok(());
        }
        self.settler.progress.report(JobStage::Reading);
        let mut capture = self.capture_page().await;
        for _ in 1..MAX_CAPTURE_ATTEMPTS {
            if capture.is_err() {
                if self.settler.settle().await.is_err() {
                    self.settler.stop_waiting().await;
                }
                capture = self.capture_page().await;
            }
        }
        let capture = capture?;
        let recycles_rows = self.settler.recycles_rows();
        match self
            .best_capture
            .as_mut()
            .map(|best_capture| (select_capture(best_capture, &capture, recycles_rows), best_capture))
        {
            None | Some((CaptureChoice::Later, _)) => self.best_capture = Some(capture),
            Some((choice, best_capture)) => {
                best_capture.version = capture.version;
                if choice == CaptureChoice::EarlierDespiteNewContent && !recycles_rows {
                    self.settler.add_warning(Warning::ContentReplacedAfterLoad);
                }
            }
        }
        Ok(())
    }

    async fn capture_page(&self) -> Result<PageCapture, JobError> {
        Ok(self.settler.create_capturer().capture_page(self.options, self.settler.get_page_version()).await?)
    }
}
