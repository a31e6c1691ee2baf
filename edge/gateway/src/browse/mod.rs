//! Browsing: by the calling assistant step by step, or by the configured model from start to end.
//!
//! The agent loop runs on the gateway, so that a node never receives the model's API key or a secret that is not typed.

mod action;
mod agent;
mod citations;
mod concurrency;
mod decision;
mod error;
mod model;
mod observation;
mod prompt;
mod report;
mod runner;
mod session;
mod task;
mod traffic;

pub(crate) use self::{
    action::ActionRequest,
    agent::AgentLoop,
    citations::OutputField,
    concurrency::run_in_slot,
    error::BrowseError,
    observation::PageObservation,
    report::{TaskReport, TaskStatus},
    runner::{resume_task, run_task},
    session::BrowseSession,
    task::BrowseTask,
};
