//! Calls a JavaScript function in a page. Arguments are passed as values, never as source text.

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    CdpError, CdpSession,
    commands::{
        dom, page,
        runtime::{CallArgument, CallFunctionOn},
    },
};

pub(crate) const ISOLATED_WORLD_NAME: &str = "porthole";

/// One JavaScript global: a frame's main world, an isolated world, or a worker.
#[derive(Clone)]
pub(crate) struct ExecutionContext {
    pub(crate) session: CdpSession,
    pub(crate) id: i64,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct CallFunctionResponse<T> {
    result: RemoteObject<T>,
    exception_details: Option<serde::de::IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct RemoteObject<T> {
    value: Option<T>,
    object_id: Option<String>,
}

impl ExecutionContext {
    /// Creates an isolated world in frame `frame_id`, which the page's scripts cannot access.
    pub(crate) async fn create_isolated_world(session: CdpSession, frame_id: &str) -> Result<Self, CdpError> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct IsolatedWorldResponse {
            execution_context_id: i64,
        }
        let create =
            page::CreateIsolatedWorld { frame_id: frame_id.to_owned(), world_name: ISOLATED_WORLD_NAME };
        let IsolatedWorldResponse { execution_context_id: id } = session.call(create).await?;
        Ok(Self { session, id })
    }

    /// Calls `function` immediately. The returned future resolves to its awaited return value.
    pub(crate) fn call_for_value<T: DeserializeOwned>(
        &self,
        function: &str,
        arguments: &[Value],
    ) -> impl Future<Output = Result<T, CdpError>> + use<T> {
        let response = self.call_function(function, to_call_arguments(arguments), true);
        async { response.await?.value.ok_or_else(build_script_error) }
    }

    /// Returns the ID of the frame whose element `function` returns, or `None` if that element holds no document.
    pub(crate) async fn call_for_frame_id(
        &self,
        function: &str,
        arguments: &[Value],
    ) -> Result<Option<String>, CdpError> {
        let element = self.call_function::<Value>(function, to_call_arguments(arguments), false).await?;
        let object_id = element.object_id.ok_or_else(build_script_error)?;
        let response: Value = self.session.call(dom::DescribeNode { object_id, depth: 0 }).await?;
        Ok(response["node"]["frameId"].as_str().map(str::to_owned))
    }

    /// Calls `function` with `first_argument`, followed by the objects that `handles` identify.
    pub(crate) async fn call_with_handles(
        &self,
        function: &str,
        first_argument: Value,
        handles: Vec<String>,
    ) -> Result<(), CdpError> {
        let objects = handles.into_iter().map(CallArgument::ObjectId);
        self.call_function::<Value>(
            function,
            to_call_arguments(&[first_argument]).into_iter().chain(objects).collect(),
            true,
        )
        .await
        .map(drop)
    }

    pub(crate) fn call_no_wait(&self, function: &str, arguments: &[Value]) {
        self.session.send_no_wait(self.build_command(function, to_call_arguments(arguments), true));
    }

    fn call_function<T: DeserializeOwned>(
        &self,
        function: &str,
        arguments: Vec<CallArgument>,
        return_by_value: bool,
    ) -> impl Future<Output = Result<RemoteObject<T>, CdpError>> + use<T> {
        let reply = self.session.call(self.build_command(function, arguments, return_by_value));
        async {
            let response: CallFunctionResponse<T> = reply.await?;
            response.exception_details.map_or(Ok(response.result), |_| Err(build_script_error()))
        }
    }

    fn build_command(
        &self,
        function: &str,
        arguments: Vec<CallArgument>,
        return_by_value: bool,
    ) -> CallFunctionOn {
        CallFunctionOn {
            function_declaration: function.to_owned(),
            arguments,
            return_by_value,
            await_promise: true,
            execution_context_id: self.id,
        }
    }
}

fn to_call_arguments(arguments: &[Value]) -> Vec<CallArgument> {
    arguments.iter().cloned().map(CallArgument::Value).collect()
}

/// Omits the exception's message, which the page controls.
fn build_script_error() -> CdpError {
    CdpError::Rejected("a script in the page failed".to_owned())
}
