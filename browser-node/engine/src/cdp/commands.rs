//! The CDP commands that the node sends, in one module per protocol domain. Each declares only the parameters in use.
//! Chromium ignores an unknown parameter, so a field's name in camel case must match the protocol exactly.

use serde::Serialize;
use serde_json::Value;

/// A CDP command, which serializes to the `params` of its message.
pub(crate) trait Command: Serialize {
    fn method(&self) -> &'static str;
}

/// A method name and JSON parameters, for a command that is not declared here or has dynamic parameters.
#[derive(Serialize)]
#[serde(transparent)]
pub(crate) struct UntypedCommand(#[serde(skip)] pub(crate) &'static str, pub(crate) Value);

impl Command for UntypedCommand {
    fn method(&self) -> &'static str {
        self.0
    }
}

/// Declares one struct per entry. An entry with a method name is a `Command`; any other is a parameter type. A field in
/// the `optional` block is wrapped in `Option`, and is omitted when it is `None`.
macro_rules! declare_commands {
    ($(
        $(#[$attribute:meta])*
        $name:ident $(= $method:literal)? { $($field:ident: $type:ty),* $(,)? }
        $(optional { $($optional_field:ident: $optional_type:ty),* $(,)? })?;
    )*) => {$(
        $(#[$attribute])*
        #[derive(serde::Serialize)]
        #[allow(clippy::struct_field_names, reason = "the protocol defines the names")]
        #[serde(rename_all = "camelCase")]
        pub(crate) struct $name {
            $(pub(crate) $field: $type,)*
            $($(
                #[serde(skip_serializing_if = "Option::is_none")]
                pub(crate) $optional_field: Option<$optional_type>,
            )*)?
        }

        $(impl $crate::cdp::commands::Command for $name {
            fn method(&self) -> &'static str {
                $method
            }
        })?
    )*};
}

pub(crate) mod browser {
    declare_commands! {
        GetVersion = "Browser.getVersion" {};
        ResetPermissions = "Browser.resetPermissions" { browser_context_id: String };
        SetDownloadBehavior = "Browser.setDownloadBehavior" { behavior: &'static str, browser_context_id: String };
    }
}

pub(crate) mod debugger {
    declare_commands! {
        Disable = "Debugger.disable" {};
        Enable = "Debugger.enable" {};
        SetInstrumentationBreakpoint = "Debugger.setInstrumentationBreakpoint" { instrumentation: &'static str };
    }
}

pub(crate) mod dom {
    declare_commands! {
        DescribeNode = "DOM.describeNode" { object_id: String, depth: i32 };
        Disable = "DOM.disable" {};
        Enable = "DOM.enable" {};
        /// Deprecated in the protocol, but `DOM.getDocument` fails on a deeply nested document.
        GetFlattenedDocument = "DOM.getFlattenedDocument" { depth: i32, pierce: bool };
        ResolveNode = "DOM.resolveNode" { backend_node_id: i64, execution_context_id: i64 };
    }
}

pub(crate) mod dom_storage {
    declare_commands! {
        Disable = "DOMStorage.disable" {};
        Enable = "DOMStorage.enable" {};
    }
}

pub(crate) mod emulation {
    declare_commands! {
        SetDeviceMetricsOverride = "Emulation.setDeviceMetricsOverride" {
            width: i64,
            height: i64,
            device_scale_factor: f64,
            mobile: bool,
        } optional { viewport: Viewport };
        SetScriptExecutionDisabled = "Emulation.setScriptExecutionDisabled" { value: bool };

        Viewport { x: usize, y: usize, width: usize, height: usize, scale: u8 };
    }
}

pub(crate) mod fetch {
    declare_commands! {
        ContinueRequest = "Fetch.continueRequest" { request_id: String } optional {
            intercept_response: bool,
            headers: Vec<HeaderEntry>,
        };
        Enable = "Fetch.enable" {} optional { patterns: Vec<RequestPattern> };
        FailRequest = "Fetch.failRequest" { request_id: String, error_reason: ErrorReason };
        /// `body` is Base64-encoded.
        FulfillRequest = "Fetch.fulfillRequest" {
            request_id: String,
            response_code: u16,
            response_headers: Vec<HeaderEntry>,
            body: String,
            response_phrase: &'static str,
        };
        TakeResponseBodyAsStream = "Fetch.takeResponseBodyAsStream" { request_id: String };

        HeaderEntry { name: String, value: String };
        RequestPattern { resource_type: &'static str, request_stage: &'static str };
    }

    #[derive(serde::Serialize)]
    pub(crate) enum ErrorReason {
        Aborted,
        BlockedByClient,
    }
}

pub(crate) mod inspector {
    declare_commands! {
        Enable = "Inspector.enable" {};
    }
}

pub(crate) mod io {
    declare_commands! {
        Close = "IO.close" { handle: String };
        Read = "IO.read" { handle: String, size: i64 };
    }
}

pub(crate) mod network {
    declare_commands! {
        ClearBrowserCache = "Network.clearBrowserCache" {};
        #[derive(Default)]
        Enable = "Network.enable" {} optional {
            max_total_buffer_size: usize,
            max_resource_buffer_size: usize,
            max_post_data_size: usize,
        };
        SearchInResponseBody = "Network.searchInResponseBody" {
            request_id: String,
            query: &'static str,
            is_regex: bool,
        };
        SetBypassServiceWorker = "Network.setBypassServiceWorker" { bypass: bool };
        SetCacheDisabled = "Network.setCacheDisabled" { cache_disabled: bool };
    }
}

pub(crate) mod page {
    use crate::cdp::commands::emulation::Viewport;

    declare_commands! {
        AddScriptToEvaluateOnNewDocument = "Page.addScriptToEvaluateOnNewDocument" { source: &'static str };
        AddIsolatedScript = "Page.addScriptToEvaluateOnNewDocument" {
            source: String,
            world_name: &'static str,
            run_immediately: bool,
        };
        CaptureScreenshot = "Page.captureScreenshot" { format: &'static str, quality: u8, clip: Viewport };
        CreateIsolatedWorld = "Page.createIsolatedWorld" { frame_id: String, world_name: &'static str };
        Enable = "Page.enable" {};
        HandleJavaScriptDialog = "Page.handleJavaScriptDialog" { accept: bool } optional { prompt_text: String };
        Navigate = "Page.navigate" { url: String };
        ResetNavigationHistory = "Page.resetNavigationHistory" {};
        SetLifecycleEventsEnabled = "Page.setLifecycleEventsEnabled" { enabled: bool };
        StopLoading = "Page.stopLoading" {};
    }
}

pub(crate) mod performance {
    declare_commands! {
        Enable = "Performance.enable" {};
        /// Interrupts a running script, but not style, layout or paint.
        GetMetrics = "Performance.getMetrics" {};
    }
}

pub(crate) mod runtime {
    declare_commands! {
        AddBinding = "Runtime.addBinding" { name: &'static str };
        CallFunctionOn = "Runtime.callFunctionOn" {
            function_declaration: String,
            arguments: Vec<CallArgument>,
            return_by_value: bool,
            await_promise: bool,
            execution_context_id: i64,
        };
        Enable = "Runtime.enable" {};
        Evaluate = "Runtime.evaluate" { expression: String } optional { await_promise: bool, disable_breaks: bool };
        GetHeapUsage = "Runtime.getHeapUsage" {};
        GetIsolateId = "Runtime.getIsolateId" {};
        RunIfWaitingForDebugger = "Runtime.runIfWaitingForDebugger" {};
        SetMaxCallStackSizeToCapture = "Runtime.setMaxCallStackSizeToCapture" { size: u32 };
        TerminateExecution = "Runtime.terminateExecution" {};
    }

    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    pub(crate) enum CallArgument {
        Value(serde_json::Value),
        ObjectId(String),
    }

    impl Evaluate {
        /// Evaluates `expression`. If its value is a promise, the response is sent once the promise settles.
        pub(crate) fn with_await(expression: String) -> Self {
            Self { expression, await_promise: Some(true), disable_breaks: None }
        }

        /// Evaluates `expression` with breakpoints disabled.
        pub(crate) fn without_breakpoints(expression: &str) -> Self {
            Self { expression: expression.to_owned(), await_promise: None, disable_breaks: Some(true) }
        }
    }
}

pub(crate) mod storage {
    declare_commands! {
        ClearCookies = "Storage.clearCookies" { browser_context_id: String };
        ClearDataForStorageKey = "Storage.clearDataForStorageKey" { storage_key: String, storage_types: &'static str };
        GetStorageKey = "Storage.getStorageKey" { frame_id: String };
    }
}

pub(crate) mod system_info {
    declare_commands! {
        GetProcessInfo = "SystemInfo.getProcessInfo" {};
    }
}

pub(crate) mod target {
    declare_commands! {
        ActivateTarget = "Target.activateTarget" { target_id: String };
        AttachToBrowserTarget = "Target.attachToBrowserTarget" {};
        AttachToTarget = "Target.attachToTarget" { target_id: String, flatten: bool };
        CloseTarget = "Target.closeTarget" { target_id: String };
        CreateBrowserContext = "Target.createBrowserContext" { proxy_server: String, proxy_bypass_list: &'static str };
        CreateTarget = "Target.createTarget" { url: &'static str } optional { browser_context_id: String };
        DisposeBrowserContext = "Target.disposeBrowserContext" { browser_context_id: String };
        GetTargets = "Target.getTargets" {};
        SetAutoAttach = "Target.setAutoAttach" {
            auto_attach: bool,
            wait_for_debugger_on_start: bool,
            flatten: bool,
        } optional { filter: Vec<serde_json::Value> };
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{json, to_value};

    use super::{Command, fetch, page, runtime::CallArgument};

    #[test]
    fn commands_serialize_to_protocol_params() {
        let build_command = |intercept_response| fetch::ContinueRequest {
            request_id: "7".to_owned(),
            intercept_response,
            headers: None,
        };
        assert_eq!(build_command(None).method(), "Fetch.continueRequest");
        assert_eq!(to_value(build_command(None)).unwrap(), json!({ "requestId": "7" }));
        assert_eq!(
            to_value(build_command(Some(true))).unwrap(),
            json!({ "requestId": "7", "interceptResponse": true })
        );
        assert_eq!(to_value(page::Enable {}).unwrap(), json!({}));
        assert_eq!(
            to_value([CallArgument::Value(json!(null)), CallArgument::ObjectId("8".to_owned())]).unwrap(),
            json!([{ "value": null }, { "objectId": "8" }])
        );
    }
}
