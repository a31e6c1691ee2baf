//! Calls `scripts/extract/controls.js` to capture a page's frames as one text, and tracks the controls in it.

use std::collections::HashMap;

use futures::{FutureExt, future::BoxFuture};
use porthole_wire::ActionError;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    cdp::{CdpError, CdpSession, ExecutionContext},
    runs::pages::PageManager,
};

const CONTROLS_SCRIPT: &str = concat!(
    "(method, ...args) => (globalThis[Symbol.for('controlApi')] ??= (() => { 'use strict';\n",
    crate::extraction_script::include_text_extractor!(),
    include_str!("../../../scripts/extract/purpose.js"),
    include_str!("../../../scripts/extract/controls.js"),
    include_str!("../../../scripts/extract/learning.js"),
    "return { ...controlApi, ...learningApi }; })())[method](...args)"
);
const MAX_FRAME_CHARS: usize = 2_000_000;
const MAX_FRAMES: usize = 30;

/// A frame at the time of the latest snapshot.
#[derive(Clone)]
pub(super) struct FrameHandle {
    pub(super) context: ExecutionContext,
    /// The ref of the frame's element in the parent frame.
    pub(super) owner_ref: Option<u32>,
}

/// Refs are never reused within a run, so a stale ref cannot identify another control.
#[derive(Default)]
pub(super) struct ControlRegistry {
    last_ref: u32,
    frames_by_ref: HashMap<u32, FrameHandle>,
    pub(super) main_frame: Option<FrameHandle>,
}

#[derive(Default)]
pub(super) struct Snapshot {
    pub(super) text: String,
    pub(super) unread_frame_count: usize,
    read_frame_count: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FrameSnapshot {
    /// Each is a string of text, or an index into `frame_refs`.
    segments: Vec<Value>,
    frame_refs: Vec<u32>,
    refs: Vec<u32>,
    next_ref: u32,
    is_truncated: bool,
}

impl FrameHandle {
    pub(super) async fn call_script(&self, arguments: &[Value]) -> Result<Value, CdpError> {
        self.context.call_for_value(CONTROLS_SCRIPT, arguments).await
    }

    /// Runs the script's `operation` on `control`, or on the focused element if `control` is `None`.
    pub(super) async fn run_operation(
        &self,
        operation: &str,
        control: Option<u32>,
        extra_arguments: &[Value],
    ) -> Result<Value, ActionError> {
        let result = self
            .call_script(
                &[&[json!("runOperation"), json!(operation), json!(control)], extra_arguments].concat(),
            )
            .await
            .or(Err(ActionError::StaleRef))?;
        ActionError::deserialize(&result["errorCode"]).map_or(Ok(result), Err)
    }
}

impl ControlRegistry {
    pub(super) fn get_control_frame(&self, control: u32) -> Result<&FrameHandle, ActionError> {
        self.frames_by_ref.get(&control).ok_or(ActionError::StaleRef)
    }

    pub(super) async fn capture_snapshot(
        &mut self,
        pages: &PageManager,
        session: CdpSession,
        main_frame_id: String,
    ) -> Result<Snapshot, CdpError> {
        self.frames_by_ref.clear();
        let mut snapshot = Snapshot::default();
        self.read_frame(pages, session, main_frame_id, None, &mut snapshot).await.map(|()| snapshot)
    }

    fn read_frame<'a>(
        &'a mut self,
        pages: &'a PageManager,
        session: CdpSession,
        id: String,
        owner_ref: Option<u32>,
        snapshot: &'a mut Snapshot,
    ) -> BoxFuture<'a, Result<(), CdpError>> {
        async move {
            let frame = FrameHandle {
                context: ExecutionContext::create_isolated_world(session, &id).await?,
                owner_ref,
            };
            let frame_snapshot: FrameSnapshot = frame
                .context
                .call_for_value(
                    CONTROLS_SCRIPT,
                    &[json!("captureSnapshot"), json!(MAX_FRAME_CHARS), json!(self.last_ref + 1)],
                )
                .await?;
            self.last_ref = frame_snapshot.next_ref - 1;
            self.frames_by_ref.extend(frame_snapshot.refs.iter().map(|control| (*control, frame.clone())));
            if owner_ref.is_none() {
                self.main_frame = Some(frame.clone());
            }
            snapshot.unread_frame_count += usize::from(frame_snapshot.is_truncated);
            for segment in frame_snapshot.segments {
                let Some(element) = segment
                    .as_u64()
                    .and_then(|index| frame_snapshot.frame_refs.get(usize::try_from(index).ok()?))
                else {
                    snapshot.text.extend([segment.as_str().unwrap_or_default(), "\n"]);
                    continue;
                };
                snapshot.read_frame_count += 1;
                let is_within_limit = snapshot.read_frame_count <= MAX_FRAMES;
                if !is_within_limit || self.read_child_frame(pages, &frame, *element, snapshot).await.is_err()
                {
                    snapshot.unread_frame_count += 1;
                }
            }
            Ok(())
        }
        .boxed()
    }

    async fn read_child_frame(
        &mut self,
        pages: &PageManager,
        parent: &FrameHandle,
        element: u32,
        snapshot: &mut Snapshot,
    ) -> Result<(), CdpError> {
        let Some(id) = parent
            .context
            .call_for_frame_id(CONTROLS_SCRIPT, &[json!("getElementByRef"), json!(element)])
            .await?
        else {
            return Ok(());
        };
        let frame_session = pages
            .state
            .borrow()
            .sessions
            .values()
            .find(|attached| attached.target_id == id)
            .map(|attached| attached.session.clone());
        self.read_frame(
            pages,
            frame_session.unwrap_or_else(|| parent.context.session.clone()),
            id,
            Some(element),
            snapshot,
        )
        .await
    }
}
