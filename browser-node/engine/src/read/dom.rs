//! Calls `scripts/extract` in one frame's isolated world.

use std::collections::HashMap;

use futures::future::join_all;
use porthole_wire::{CHALLENGE_SELECTOR, Format, Omission, PageMetadata};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::tab::Tab;
use crate::cdp::{
    CdpError, CdpSession, ExecutionContext, ISOLATED_WORLD_NAME,
    commands::{dom, page},
};

/// A function that defines the reader in a world, unless it is already defined.
const DEFINE_READER_SCRIPT: &str = concat!(
    "() => void (globalThis[Symbol.for('extractionApi')] ??= (() => { 'use strict';\n",
    crate::extraction_script::include_text_extractor!(),
    include_str!("../../scripts/extract/element_index.js"),
    include_str!("../../scripts/extract/counters.js"),
    include_str!("../../scripts/extract/generated.js"),
    include_str!("../../scripts/extract/icons.js"),
    include_str!("../../scripts/extract/notation.js"),
    include_str!("../../scripts/extract/tables.js"),
    include_str!("../../scripts/extract/diagrams.js"),
    include_str!("../../scripts/extract/collapsed.js"),
    include_str!("../../scripts/extract/omissions.js"),
    include_str!("../../scripts/extract/repeated_rows.js"),
    include_str!("../../scripts/extract/page_visitor.js"),
    include_str!("../../scripts/extract/line_merge.js"),
    include_str!("../../scripts/extract/scrollers.js"),
    include_str!("../../scripts/extract/collect.js"),
    include_str!("../../scripts/extract/collect_list.js"),
    include_str!("../../scripts/extract/collect_table.js"),
    include_str!("../../scripts/extract/screenshot.js"),
    include_str!("../../scripts/extract/markup.js"),
    include_str!("../../scripts/extract/metadata.js"),
    include_str!("../../scripts/extract/warmup.js"),
    include_str!("../../scripts/extract/read.js"),
    "return extractionApi; })())"
);
/// Calls one of the reader's methods.
const CALL_READER_SCRIPT: &str =
    "(method, ...args) => globalThis[Symbol.for('extractionApi')][method](...args)";
const HAS_READER_SCRIPT: &str = "() => Symbol.for('extractionApi') in globalThis";
const MAX_CLOSED_ROOTS: usize = 5_000;

pub(super) type ClosedRoots = HashMap<String, Vec<i64>>;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
pub(super) struct ExtractionOptions {
    pub(super) format: Format,
    pub(super) detail: Option<DetailLevel>,
    pub(super) collapsed: CollapsedMode,
}

/// What to do with collapsed sections, unselected tabs and hidden slides.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CollapsedMode {
    Expand,
    /// Leaves them out, with an `Omission`.
    Report,
    Ignore,
}

/// Selects the elements that are marked in the text. Each level includes the previous levels.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum DetailLevel {
    Headings,
    Structure,
    Layout,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct FrameContent {
    pub(super) url: String,
    pub(super) title: String,
    pub(super) segments: Vec<Segment>,
    pub(super) is_truncated: bool,
    pub(super) match_count: usize,
    pub(super) shows_spinner: bool,
    pub(super) ellipsis_code_lines: Vec<String>,
    #[serde(default)]
    pub(super) omissions: Vec<Omission>,
    /// The URLs of the visible `object` elements that the browser did not load.
    #[serde(default)]
    pub(super) object_urls: Vec<String>,
    /// Whether a scroll container may render only the rows in view, and has not been collected yet.
    #[serde(default)]
    pub(super) has_uncollected_list: bool,
    pub(super) has_password_field: bool,
    pub(super) has_challenge_element: bool,
    /// Set at `DetailLevel::Layout`.
    pub(super) metadata: Option<FrameMetadata>,
}

#[derive(Deserialize)]
pub(super) struct FrameMetadata {
    #[serde(flatten)]
    pub(super) reported: PageMetadata,
    pub(super) description: String,
    /// The Open Graph and schema.org types, separated by spaces.
    pub(super) types: String,
}

/// A rectangle in page coordinates.
#[derive(Clone, Copy, Deserialize)]
pub(super) struct PageRect {
    pub(super) left: usize,
    pub(super) top: usize,
    pub(super) width: usize,
    pub(super) height: usize,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ScreenshotArea {
    /// The height of the selected element, or of the whole page.
    pub(super) total_height: usize,
    /// Its `height` is 0 past the end.
    pub(super) slice: PageRect,
    /// The distance of `slice` from the top of the element or page.
    pub(super) offset: usize,
}

#[derive(Deserialize)]
#[serde(untagged)]
pub(super) enum Segment {
    Text(String),
    /// The index of a child frame, which `FrameReader::get_child_frame_id` resolves.
    Frame(usize),
    ExtractedItem(ExtractedItem),
}

#[derive(Deserialize)]
pub(super) struct ExtractedItem {
    pub(super) role: String,
    pub(super) label: String,
    pub(super) url: Option<String>,
    #[serde(default)]
    pub(super) state: String,
}

#[derive(Clone)]
pub(super) struct FrameReader {
    context: ExecutionContext,
}

impl FrameReader {
    pub(super) async fn for_frame(session: CdpSession, frame: &str) -> Result<Self, CdpError> {
        Ok(Self { context: ExecutionContext::create_isolated_world(session, frame).await? })
    }

    pub(super) async fn for_main_frame(tab: &Tab) -> Result<Self, CdpError> {
        let frame = tab.state().main_frame_id.clone();
        Self::for_frame(tab.session.clone(), &frame).await
    }

    /// Defines the reader in each later document of `tab` as it starts, so that a job does not wait for its transfer.
    pub(super) fn preinstall(tab: &Tab) {
        tab.session.send_no_wait(page::AddIsolatedScript {
            source: format!("({DEFINE_READER_SCRIPT})()"),
            world_name: ISOLATED_WORLD_NAME,
            run_immediately: true,
        });
    }

    /// `arguments` starts with the method's name.
    async fn call_method<T: DeserializeOwned>(&self, arguments: &[Value]) -> Result<T, CdpError> {
        let result = self.context.call_for_value(CALL_READER_SCRIPT, arguments).await;
        if result.is_ok() || self.context.call_for_value::<bool>(HAS_READER_SCRIPT, &[]).await? {
            return result;
        }
        // `preinstall` covers neither out-of-process frames nor a tab that was opened on demand.
        self.context.call_no_wait(DEFINE_READER_SCRIPT, &[]);
        self.context.call_for_value(CALL_READER_SCRIPT, arguments).await
    }

    pub(super) async fn read_content(
        &self,
        options: ExtractionOptions,
        selector: Option<&str>,
        limit: usize,
    ) -> Result<FrameContent, CdpError> {
        self.call_method(&[
            json!("readContent"),
            json!(options),
            json!(selector),
            json!(limit),
            json!(CHALLENGE_SELECTOR),
        ])
        .await
    }

    pub(super) async fn warm_up(&self) -> Result<bool, CdpError> {
        self.call_method(&[json!("warmUpRenderer")]).await
    }

    pub(super) async fn has_element(&self, selector: &str) -> Result<bool, CdpError> {
        self.call_method(&[json!("hasElement"), json!(selector)]).await
    }

    /// Returns whether the page has a no-JavaScript version.
    pub(super) async fn show_noscript_content(&self) -> Result<bool, CdpError> {
        self.call_method(&[json!("showNoscriptContent")]).await
    }

    /// Records the rows in view of a virtualized list, and scrolls it. Returns whether another step is needed.
    pub(super) async fn run_collection_step(
        &self,
        recycles_rows: bool,
        is_last_step: bool,
    ) -> Result<bool, CdpError> {
        let arguments = [json!("runCollectionStep"), json!(recycles_rows), json!(is_last_step)];
        self.context.call_for_value(CALL_READER_SCRIPT, &arguments).await
    }

    /// Scrolls to the slice at `offset`, or to the URL's fragment if `offset` is `None`.
    pub(super) async fn scroll_to_screenshot_area(
        &self,
        selector: Option<&str>,
        offset: Option<usize>,
    ) -> Result<ScreenshotArea, CdpError> {
        let arguments = [json!("scrollToScreenshotArea"), json!(selector), json!(offset)];
        self.call_method(&arguments).await
    }

    /// Returns "" for an image, or a frame that is too small to hold content.
    pub(super) async fn get_child_frame_url(&self, index: usize) -> Result<String, CdpError> {
        self.context.call_for_value(CALL_READER_SCRIPT, &[json!("getFrameUrl"), json!(index)]).await
    }

    pub(super) async fn is_valid_selector(&self, selector: &str) -> Result<bool, CdpError> {
        self.call_method(&[json!("isValidSelector"), json!(selector)]).await
    }

    /// `None` for an embedded object that holds no document.
    pub(super) async fn get_child_frame_id(&self, index: usize) -> Result<Option<String>, CdpError> {
        self.context.call_for_frame_id(CALL_READER_SCRIPT, &[json!("getFrameElement"), json!(index)]).await
    }

    /// Gives the reader access to `closed_roots`, which must be in its own frame: a node's wrapper is permanently bound
    /// to the first context that resolves it, and other contexts would not recognise it as an element.
    pub(super) async fn register_closed_roots(&self, closed_roots: &[i64]) -> Result<(), CdpError> {
        #[derive(Deserialize)]
        struct ResolveNodeResponse {
            object: ObjectHandle,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct ObjectHandle {
            object_id: String,
        }
        let resolved = join_all(closed_roots.iter().map(|root| {
            self.context.session.call::<ResolveNodeResponse, _>(dom::ResolveNode {
                backend_node_id: *root,
                execution_context_id: self.context.id,
            })
        }));
        let handles =
            resolved.await.into_iter().flatten().map(|response| response.object.object_id).collect();
        self.context.call_no_wait(DEFINE_READER_SCRIPT, &[]);
        self.context.call_with_handles(CALL_READER_SCRIPT, json!("registerClosedRoots"), handles).await
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DomNode {
    #[serde(rename = "nodeId")]
    id: i64,
    parent_id: i64,
    #[serde(rename = "backendNodeId")]
    backend_id: i64,
    /// Set on frame elements and on the root element of each document.
    frame_id: Option<String>,
    shadow_root_type: String,
    shadow_roots: Vec<Self>,
}

/// Returns the closed shadow roots of `session` by frame ID. This copies every document, so call it only if such roots
/// exist.
pub(super) async fn find_closed_roots(session: &CdpSession) -> Result<ClosedRoots, CdpError> {
    #[derive(Deserialize)]
    struct FlattenedDocument {
        nodes: Vec<DomNode>,
    }
    session.send_no_wait(dom::Enable {});
    let document =
        session.call::<FlattenedDocument, _>(dom::GetFlattenedDocument { depth: -1, pierce: true });
    session.send_no_wait(dom::Disable {});
    let nodes = document.await?.nodes;
    // A shadow root is listed only inside its host, so its ID maps to the host.
    let ids = |node: &DomNode| node.shadow_roots.iter().chain([node]).map(|part| part.id).collect::<Vec<_>>();
    let by_id: HashMap<_, _> =
        nodes.iter().flat_map(|node| ids(node).into_iter().map(move |id| (id, node))).collect();
    let roots = nodes.iter().flat_map(|host| host.shadow_roots.iter().map(move |root| (host, root)));
    let mut roots_by_frame = ClosedRoots::new();
    for (host, root) in roots.filter(|(_, root)| root.shadow_root_type == "closed").take(MAX_CLOSED_ROOTS) {
        let mut ancestors = std::iter::successors(Some(host), |node| by_id.get(&node.parent_id).copied());
        let frame = ancestors.find_map(|node| node.frame_id.clone());
        roots_by_frame.entry(frame.unwrap_or_default()).or_default().push(root.backend_id);
    }
    Ok(roots_by_frame)
}
