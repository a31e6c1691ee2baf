//! Prints the result of each check, and records whether any failed.

use std::fmt::Display;

use porthole_gateway::admin::KeyCheck;
use porthole_wire::JobError;

use crate::commands::print_line;

#[derive(Default)]
pub(super) struct DoctorReport {
    pub(super) has_failed: bool,
}

pub(super) fn print_status_line(status: &str, subject: &str, detail: impl Display) {
    print_line(&format!("{status:8} {subject}: {}", format!("{detail:#}").replace('\n', "\n           ")))
        .ok();
}

impl DoctorReport {
    pub(super) fn record_check(&mut self, subject: &str, outcome: Result<impl Display, impl Display>) {
        self.has_failed |= outcome.is_err();
        match outcome {
            Ok(detail) => print_status_line("ok", subject, detail),
            Err(error) => print_status_line("FAILED", subject, error),
        }
    }

    pub(super) fn report_key_check(&mut self, check: Result<KeyCheck, impl Display>) {
        const SUBJECT: &str = "stored secrets";
        let check = match check {
            Ok(check) => check,
            Err(error) => return self.record_check(SUBJECT, Err::<&str, _>(error)),
        };
        match check.describe_mismatch() {
            // The current key is in use, so these are left over from a rotation.
            Some(message) if check.unreadable_count < check.sealed_count => {
                print_status_line("warning", SUBJECT, message);
            }
            mismatch => self.record_check(SUBJECT, mismatch.map_or(Ok("none needs another master key"), Err)),
        }
    }

    pub(super) fn report_node_checks(
        &mut self,
        checks: Vec<(String, Result<(), JobError>)>,
        success_message: &str,
    ) {
        let has_healthy_node = checks.iter().any(|(_, result)| result.is_ok());
        for (node, result) in checks {
            let subject = format!("node {node}");
            let outcome = match result {
                Ok(()) => Ok(success_message),
                // During a rolling upgrade, the other nodes run its jobs.
                Err(JobError::NodeVersion) if has_healthy_node => {
                    print_status_line(
                        "warning",
                        &subject,
                        "runs another version of Porthole, and will be skipped",
                    );
                    continue;
                }
                Err(JobError::NodeUnreachable) => {
                    Err("cannot be reached; start it with `porthole node`, or check PORTHOLE_NODES"
                        .to_owned())
                }
                Err(failure) => Err(failure.to_string()),
            };
            self.record_check(&subject, outcome);
        }
    }
}
