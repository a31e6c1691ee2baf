//! The approval gate of a browsing run. `docs/gate.md` states its rules, and must be kept true of this directory.
//!
//! Each request is parsed (`request`), attributed to the action that caused it (`cause`) and classified (`rules`). The
//! `ApprovalGate` then sends it, holds it for an approval, or blocks and reports it.

mod analytics;
mod cause;
mod control;
mod gate;
mod graphql;
mod outbox;
mod request;
mod rules;
mod summary;
mod tokens;
mod write_words;

pub(super) use self::{
    control::{ActionIntent, ControlInfo},
    gate::{ApprovalGate, OpenPage, ToolCall},
    request::read_body,
    rules::RequestClassifier,
};

/// Evaluates to the object that `GATE_SCRIPT` defines.
pub(super) const GATE_API_EXPRESSION: &str = "globalThis[Symbol.for('porthole-gate')]";
/// Runs before a page's own scripts, in every frame and worker.
pub(super) const GATE_SCRIPT: &str = concat!(
    "(() => { if (Symbol.for('porthole-gate') in globalThis) return;\n",
    include_str!("../../../scripts/run/cause.js"),
    include_str!("../../../scripts/run/sockets.js"),
    include_str!("../../../scripts/run/idle.js"),
    "Object.defineProperty(globalThis, Symbol.for('porthole-gate'), { value: Object.freeze({ ...socketApi, ...idleApi }) }); })()"
);
/// The function through which `GATE_SCRIPT` reports each request and socket message.
pub(super) const REPORT_BINDING_NAME: &str = "portholeReport";

/// Appends `item`, and evicts the oldest item of a `queue` that already has `capacity` items.
fn push_bounded<T>(queue: &mut std::collections::VecDeque<T>, item: T, capacity: usize) {
    if queue.len() >= capacity {
        queue.pop_front();
    }
    queue.push_back(item);
}
