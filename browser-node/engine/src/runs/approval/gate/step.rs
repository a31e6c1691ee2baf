//! The gate's interface for a step: beginning an action, reporting its hold, and approving or dropping the hold.

use std::time::Duration;

use porthole_wire::{ActionError, PendingApproval, StepResult, UntrustedText, limits};

use super::{Approval, ApprovalGate, HeldItem, MAX_HELD_REQUESTS, ToolCall, TrialOutcome};
use crate::runs::approval::{cause::CausalLink, control::ActionIntent, rules::RequestClass, summary};

const MAX_DESCRIPTION_CHARS: usize = 1_000;
/// Time for an action's other requests to join its hold.
const HOLD_DELAY: Duration = Duration::from_millis(80);
/// Time for a link's navigation to begin, which shows that the page does not wait for the held request.
const LINK_HOLD_DELAY: Duration = Duration::from_millis(600);

impl ApprovalGate {
    /// Drops the hold that the caller has been shown, before any action but an approval.
    pub(in crate::runs) fn begin_step(&mut self, is_authorized: bool) -> Result<(), ActionError> {
        self.is_authorized = is_authorized;
        self.abort_held_items(self.shown_hold_number);
        if self.is_page_blocked() { Err(ActionError::NewlyHeld) } else { Ok(()) }
    }

    pub(in crate::runs) fn begin_action(&mut self, mut intent: ActionIntent) {
        // A late request of an earlier action must not be reported as this action's hold.
        self.block_held_requests(|_| true);
        if !intent.control.page_url.is_empty() {
            self.rules.page_tokens = std::mem::take(&mut intent.control.page_tokens);
        }
        self.causes.begin_action(intent);
    }

    /// Returns whether the tool may run now. Otherwise it is held.
    pub(in crate::runs) fn begin_tool_call(&mut self, call: &ToolCall) -> bool {
        let intent = ActionIntent::from_tool_call(&call.name, &call.arguments);
        let is_held = intent.has_write_label && !self.is_authorized;
        self.has_written |= intent.has_write_label && self.is_authorized;
        self.begin_action(intent);
        if is_held {
            self.hold_item(HeldItem::ToolCall(call.clone()));
        }
        !is_held
    }

    /// Handling a dialog continues the action that opened it. `accepted_message` is `None` if the dialog is dismissed.
    pub(in crate::runs) fn resolve_dialog(&mut self, accepted_message: Option<&str>, is_confirmation: bool) {
        if let Some((intent, message)) = self.causes.resume_action().zip(accepted_message) {
            intent.accept_dialog(message, is_confirmation);
        }
    }

    /// Sends what was shown under `hold_number`, and returns the tool call that was held, if any.
    pub(in crate::runs) fn approve(&mut self, hold_number: u64) -> Result<Option<ToolCall>, ActionError> {
        if hold_number != self.shown_hold_number
            || !self.held_items.iter().any(|(number, _)| *number == hold_number)
        {
            return Err(ActionError::HoldChanged);
        }
        // The approved action's GET requests no longer need to be held.
        self.causes.resume_action().into_iter().for_each(|intent| intent.has_write_label = false);
        let shown_count = self.held_items.partition_point(|(number, _)| *number <= hold_number);
        let (mut chains, mut call, mut is_action_approved) = (Vec::new(), None, false);
        for (_, held) in self.held_items.drain(..shown_count).collect::<Vec<_>>() {
            is_action_approved |= self.get_held_item_intent(&held).is_some();
            match held {
                HeldItem::ToolCall(held_call) => (call, self.has_written) = (Some(held_call), true),
                HeldItem::Request(paused) => {
                    chains.extend(paused.cause.and_then(|cause| cause.chain_id));
                    self.send_request(*paused, RequestClass::Write);
                }
            }
        }
        let action_id = self.causes.latest_id().filter(|_| is_action_approved);
        self.approval =
            action_id.map(|action_id| Approval { action_id, chains, remaining_requests: MAX_HELD_REQUESTS });
        // What the action sent after its hold was shown is covered too.
        for (_, held) in std::mem::take(&mut self.held_items) {
            if let HeldItem::Request(paused) = held {
                self.route_request(*paused, None);
            }
        }
        Ok(call)
    }

    /// Also called when a step is cancelled.
    pub(in crate::runs) fn end_step(&mut self) {
        self.approval = None;
        self.causes.end_action();
    }

    /// The action that a held item belongs to. `None` for a navigation that the page started by itself.
    fn get_held_item_intent(&self, held: &HeldItem) -> Option<&ActionIntent> {
        match held {
            HeldItem::ToolCall(_) => self.causes.get_intent(self.causes.latest_id()?),
            HeldItem::Request(paused) => self
                .get_trigger(paused.cause)
                .filter(|trigger| trigger.link != CausalLink::PageLoad)
                .map(|trigger| trigger.intent),
        }
    }

    /// Adds the hold to `step_result`, with the requests that were sent and blocked since the previous step.
    pub(in crate::runs) fn write_step_result(&mut self, step_result: &mut StepResult) {
        self.outbox.drain_into(step_result);
        let Some((number, first)) =
            self.held_items.last().map(|(number, _)| *number).zip(self.held_items.first())
        else {
            return;
        };
        self.shown_hold_number = number;
        let redactor = self.journal.redactor();
        let action = self
            .get_held_item_intent(&first.1)
            .map_or("A navigation that the page started", |intent| &intent.description);
        let mut items = vec![summary::truncate_middle(&redactor.redact(action), MAX_DESCRIPTION_CHARS)];
        let requests: Vec<_> = self
            .held_items
            .iter()
            .filter_map(
                |(_, held)| if let HeldItem::Request(paused) = held { Some(&paused.request) } else { None },
            )
            .collect();
        items.extend(
            requests
                .iter()
                .take(limits::MAX_LISTED_REQUESTS)
                .map(|request| summary::describe_request(request, &redactor)),
        );
        if requests.len() > limits::MAX_LISTED_REQUESTS {
            items.push(format!(
                "{} more requests of the same action",
                requests.len() - limits::MAX_LISTED_REQUESTS
            ));
        }
        step_result.hold =
            Some(PendingApproval { number, items: items.into_iter().map(UntrustedText::from).collect() });
    }

    /// Aborts what is held up to `hold_number`.
    pub(in crate::runs) fn abort_held_items(&mut self, hold_number: u64) {
        for (_, held) in self.held_items.extract_if(.., |(number, _)| *number <= hold_number) {
            if let HeldItem::Request(paused) = held {
                paused.handle.abort();
            }
        }
    }

    /// Returns whether this step's action has a write label, and has caused no request that is held or was sent.
    pub(in crate::runs) fn expects_write(&self) -> bool {
        self.causes.get_open_intent().is_some_and(|intent| intent.has_write_label)
            && !self.is_holding()
            && !self.outbox.has_writes()
    }

    /// How long a step waits before it reports a hold.
    pub(in crate::runs) fn get_hold_delay(&self) -> Duration {
        let is_link = self.causes.get_open_intent().is_some_and(|intent| intent.control.has_destination());
        if is_link { LINK_HOLD_DELAY } else { HOLD_DELAY }
    }

    pub(in crate::runs) fn is_holding(&self) -> bool {
        !self.held_items.is_empty()
    }

    pub(in crate::runs) fn is_page_blocked(&self) -> bool {
        self.held_items
            .iter()
            .any(|(_, held)| matches!(held, HeldItem::Request(paused) if paused.blocks_page))
    }

    pub(in crate::runs) fn is_awaiting_response(&self) -> bool {
        self.outbox.is_awaiting_response()
    }

    /// Whether anything was sent that needed an approval.
    pub(in crate::runs) fn has_written(&self) -> bool {
        self.has_written
    }

    /// Starts a trial of the learner. From now on, what would be held is aborted.
    pub(in crate::runs) fn begin_trial(&mut self) {
        self.trial_outcome = Some(TrialOutcome::default());
    }

    pub(in crate::runs) fn trial_outcome(&self) -> TrialOutcome {
        self.trial_outcome.unwrap_or_default()
    }

    /// The requests that were blocked in all trials, each as the pattern that would allow it.
    pub(in crate::runs) fn take_blocked_patterns(&mut self) -> Vec<String> {
        self.outbox.take_blocked_patterns()
    }
}
