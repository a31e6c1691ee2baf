//! Executes one action on the active page, with simulated mouse and keyboard input.

use std::time::Duration;

use porthole_wire::{Action, ActionError, JobError, SiteSecret};
use serde::Deserialize;
use serde_json::{Value, json};

use super::snapshot::{ControlRegistry, FrameHandle};
use crate::{
    cdp::{
        CdpSession,
        commands::{UntypedCommand, page::HandleJavaScriptDialog, runtime},
    },
    job::Deadline,
    runs::{
        approval::{ActionIntent, ControlInfo, GATE_API_EXPRESSION, ToolCall},
        pages::PageManager,
    },
};

/// Less than the viewport height, so that no row of a virtualized list is skipped.
const SCROLL_STEP_PIXELS: u32 = 600;
/// Time for a scroll in an out-of-process frame to propagate to its ancestor frames.
const SCROLL_PROPAGATION_DELAY: Duration = Duration::from_millis(80);
/// Maximum duration of one `Action::Scroll`.
const SCROLL_TIMEOUT: Duration = Duration::from_secs(10);
const PAINT_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_WAIT_MS: u32 = 10_000;
/// Tuples of a key name, its virtual key code, and the text that it types.
const SUPPORTED_KEYS: [(&str, u32, &str); 14] = [
    ("Enter", 13, "\r"),
    ("Tab", 9, ""),
    ("Escape", 27, ""),
    ("Space", 32, " "),
    ("Backspace", 8, ""),
    ("Delete", 46, ""),
    ("Home", 36, ""),
    ("End", 35, ""),
    ("PageUp", 33, ""),
    ("PageDown", 34, ""),
    ("ArrowLeft", 37, ""),
    ("ArrowUp", 38, ""),
    ("ArrowRight", 39, ""),
    ("ArrowDown", 40, ""),
];

pub(super) enum StepError {
    Rejected(ActionError),
    Failed(JobError),
}

impl From<ActionError> for StepError {
    fn from(error: ActionError) -> Self {
        Self::Rejected(error)
    }
}

impl From<JobError> for StepError {
    fn from(error: JobError) -> Self {
        Self::Failed(error)
    }
}

pub(super) struct ActionExecutor<'a> {
    pub(super) pages: &'a PageManager,
    pub(super) controls: &'a ControlRegistry,
    pub(super) shows_cursor: bool,
}

impl ActionExecutor<'_> {
    /// Returns the page tool call that the caller must start, if `action` is one and the gate allows it.
    pub(super) async fn execute_action(
        &self,
        action: &Action,
        deadline: Deadline,
    ) -> Result<Option<ToolCall>, StepError> {
        if let Some(description) = describe_passive_action(action) {
            self.begin_action(ActionIntent::new_passive(description));
        }
        if let (Action::OpenStartUrl(url), _) | (Action::Open(url), None) =
            (action, self.pages.get_active_page())
        {
            self.pages.open_page(url, deadline).await?;
            return Ok(None);
        }
        let (page, target) = self.pages.get_active_page().ok_or(JobError::NoSuchPage)?;
        match action {
            Action::OpenStartUrl(_) | Action::Snapshot | Action::Approve(_) => {}
            Action::Open(url) => self.pages.navigate(&target, url, deadline).await.map(drop)?,
            Action::Back => go_back(&page).await?,
            Action::Click(control) => {
                self.begin_action(ActionIntent::from_activation(
                    self.describe_control(Some(*control), "click").await?,
                ));
                self.click_control(&page, *control).await?;
            }
            Action::Check(control, should_check) => {
                let control_info = self.describe_control(Some(*control), "click").await?;
                if control_info.is_checked != *should_check {
                    self.begin_action(ActionIntent::from_activation(control_info));
                    self.click_control(&page, *control).await?;
                }
            }
            Action::Hover(control) => {
                self.move_mouse_to(&page, *control).await?;
                self.wait_for_paint().await;
            }
            Action::Fill(control, text) => {
                self.begin_action(ActionIntent::from_fill(
                    self.describe_control(Some(*control), "edit").await?,
                    text,
                ));
                drop(
                    self.controls
                        .get_control_frame(*control)?
                        .run_operation("fillField", Some(*control), &[json!(text)])
                        .await?,
                );
            }
            Action::FillSecret(control, secret) => self.fill_secret(*control, secret).await?,
            Action::Select(control, option) => {
                self.begin_action(ActionIntent::from_selection(
                    self.describe_control(Some(*control), "edit").await?,
                    option,
                ));
                self.controls
                    .get_control_frame(*control)?
                    .run_operation("selectOption", Some(*control), &[json!(option)])
                    .await?;
            }
            Action::Press(control, key) => self.press_key(&page, *control, key).await?,
            Action::Scroll => {
                let scroll_deadline =
                    deadline.get_wait_deadline().min(tokio::time::Instant::now() + SCROLL_TIMEOUT);
                while self.scroll_page(&page, SCROLL_STEP_PIXELS).await
                    && tokio::time::Instant::now() < scroll_deadline
                {}
            }
            Action::ScrollToEnd => _ = self.scroll_page(&page, 100_000).await,
            Action::Wait { ms } => {
                tokio::time::sleep(crate::job::millis_to_duration(*ms.min(&MAX_WAIT_MS))).await;
            }
            Action::HandleDialog(text) => {
                let dialog = self.pages.state.borrow().dialog.clone().ok_or(ActionError::NoDialog)?;
                self.pages.state.send_modify(|state| {
                    state
                        .gate
                        .resolve_dialog(text.as_ref().map(|_| &*dialog.message), dialog.is_confirmation);
                    state.dialog = None;
                });
                dialog.session.send_no_wait(HandleJavaScriptDialog {
                    accept: text.is_some(),
                    prompt_text: Some(text.clone().unwrap_or_default()),
                });
            }
            Action::CallTool { name, arguments } => {
                let call = ToolCall { name: name.clone(), arguments: arguments.clone() };
                if self.pages.with_gate(|gate| gate.begin_tool_call(&call)) {
                    return Ok(Some(call));
                }
            }
        }
        Ok(None)
    }

    fn begin_action(&self, intent: ActionIntent) {
        self.pages.with_gate(|gate| gate.begin_action(intent));
    }

    /// Scrolls by `pixels`. Returns whether the page moved without showing new content.
    async fn scroll_page(&self, page: &CdpSession, pixels: u32) -> bool {
        let expression = format!("{GATE_API_EXPRESSION}?.isNextScrollPassive()");
        let evaluation = page.call::<Value, _>(runtime::Evaluate::with_await(expression));
        let wheel = json!({ "type": "mouseWheel", "x": 640, "y": 400, "deltaX": 0, "deltaY": pixels });
        page.call_ignoring_result(UntypedCommand("Input.dispatchMouseEvent", wheel)).await.ok();
        evaluation.await.is_ok_and(|response| response["result"]["value"] == true)
    }

    async fn wait_for_paint(&self) {
        if let Some(main) = &self.controls.main_frame {
            tokio::time::timeout(PAINT_TIMEOUT, main.call_script(&[json!("waitForPaint")])).await.ok();
        }
    }

    fn find_frame(&self, control: Option<u32>) -> Result<&FrameHandle, ActionError> {
        control.map_or(self.controls.main_frame.as_ref().ok_or(ActionError::StaleRef), |control| {
            self.controls.get_control_frame(control)
        })
    }

    /// Returns the current state of `control`, not that of the snapshot. `interaction` is `click`, `enter` or `edit`.
    async fn describe_control(
        &self,
        control: Option<u32>,
        interaction: &str,
    ) -> Result<ControlInfo, ActionError> {
        let control_info = self
            .find_frame(control)?
            .run_operation("describeControl", control, &[json!(interaction)])
            .await?;
        ControlInfo::deserialize(control_info).or(Err(ActionError::StaleRef))
    }

    /// Moves the mouse to `control`, and returns the position in main-frame viewport coordinates.
    async fn move_mouse_to(&self, page: &CdpSession, control: u32) -> Result<(f64, f64), ActionError> {
        let parse_point =
            |value: Value| (value["x"].as_f64().unwrap_or_default(), value["y"].as_f64().unwrap_or_default());
        let mut frame = self.controls.get_control_frame(control)?;
        let (mut x, mut y) = parse_point(frame.run_operation("findClickPoint", Some(control), &[]).await?);
        if frame.owner_ref.is_some() {
            tokio::time::sleep(SCROLL_PROPAGATION_DELAY).await;
        }
        while let Some(owner_ref) = frame.owner_ref {
            frame = self.controls.get_control_frame(owner_ref)?;
            let (left, top) = parse_point(
                frame.run_operation("getFrameContentOrigin", Some(owner_ref), &[json!(x), json!(y)]).await?,
            );
            (x, y) = (x + left, y + top);
        }
        if self.shows_cursor {
            frame.call_script(&[json!("moveCursor"), json!(x), json!(y)]).await.ok();
        }
        page.send_no_wait(UntypedCommand(
            "Input.dispatchMouseEvent",
            json!({ "type": "mouseMoved", "x": x, "y": y }),
        ));
        Ok((x, y))
    }

    async fn click_control(&self, page: &CdpSession, control: u32) -> Result<(), ActionError> {
        let (x, y) = self.move_mouse_to(page, control).await?;
        let build_event = |kind| {
            UntypedCommand(
                "Input.dispatchMouseEvent",
                json!({ "type": kind, "x": x, "y": y, "button": "left", "clickCount": 1 }),
            )
        };
        page.send_no_wait(build_event("mousePressed"));
        page.call_ignoring_result(build_event("mouseReleased")).await.ok();
        Ok(())
    }

    async fn press_key(&self, page: &CdpSession, control: Option<u32>, key: &str) -> Result<(), StepError> {
        let (name, code, text) = SUPPORTED_KEYS
            .iter()
            .find(|(name, ..)| name.eq_ignore_ascii_case(key))
            .ok_or(ActionError::NoSuchKey)?;
        if control.is_some() {
            self.find_frame(control)?.run_operation("focusElement", control, &[]).await?;
        }
        if !matches!(*name, "Enter" | "Tab" | "Escape") {
            self.find_frame(control)?.run_operation("checkEditable", control, &[]).await?;
        }
        let control_info =
            self.describe_control(control, if *name == "Enter" { "enter" } else { "edit" }).await;
        // Tab and Escape also work where the focus is in a frame, whose control cannot be described.
        self.begin_action(if text.is_empty() {
            ActionIntent::from_key_press(control_info.unwrap_or_default(), name)
        } else {
            ActionIntent::from_activation(control_info?)
        });
        let key = if *name == "Space" { " " } else { name };
        let build_event = |kind, text| {
            UntypedCommand(
                "Input.dispatchKeyEvent",
                json!({ "type": kind, "key": key, "code": name, "windowsVirtualKeyCode": code, "text": text }),
            )
        };
        page.send_no_wait(build_event("keyDown", *text));
        page.call_ignoring_result(build_event("keyUp", "")).await.ok();
        Ok(())
    }

    async fn fill_secret(&self, control: u32, secret: &SiteSecret) -> Result<(), ActionError> {
        if secret.origin.is_empty() || !self.pages.journal.redactor().add_secret(secret) {
            return Err(ActionError::InvalidForControl);
        }
        self.begin_action(ActionIntent::from_fill(
            self.describe_control(Some(control), "edit").await?,
            &secret.value,
        ));
        self.controls
            .get_control_frame(control)?
            .run_operation(
                "fillField",
                Some(control),
                &[json!(secret.value), json!(secret.origin), json!(secret.name.contains("pass"))],
            )
            .await?;
        Ok(())
    }
}

/// `None` for an action that uses a control, or that continues an earlier one.
fn describe_passive_action(action: &Action) -> Option<&'static str> {
    match action {
        Action::OpenStartUrl(_) | Action::Open(_) => Some("Opening a URL"),
        Action::Back => Some("Going back"),
        Action::Hover(_) => Some("Hovering"),
        Action::Scroll | Action::ScrollToEnd => Some("Scrolling"),
        _ => None,
    }
}

async fn go_back(page: &CdpSession) -> Result<(), ActionError> {
    let history: Value = page
        .call(UntypedCommand("Page.getNavigationHistory", json!({})))
        .await
        .or(Err(ActionError::NoHistory))?;
    let previous_entry = history["currentIndex"]
        .as_u64()
        .and_then(|index| history["entries"].get(usize::try_from(index.checked_sub(1)?).ok()?));
    let previous_entry =
        previous_entry.filter(|entry| entry["url"] != "about:blank").ok_or(ActionError::NoHistory)?;
    page.call_ignoring_result(UntypedCommand(
        "Page.navigateToHistoryEntry",
        json!({ "entryId": previous_entry["id"] }),
    ))
    .await
    .map(drop)
    .or(Err(ActionError::NoHistory))
}
