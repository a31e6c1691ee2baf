//! Maps Chromium's network error codes to `JobError`.

use porthole_wire::{Authority, BOT_REFUSAL_HINT, JobError};

use super::egress::EgressProxy;

/// Returns the `JobError` for the `net::ERR_…` code in `error`, from a navigation to `host`.
pub(crate) fn classify_net_error(
    error: &str,
    host: Option<&Authority>,
    status: Option<u16>,
    egress_proxy: &EgressProxy,
) -> JobError {
    let code: String = error.trim_start_matches("net::").chars().take(60).collect();
    match (code.as_str(), status) {
        ("ERR_SOCKS_CONNECTION_FAILED" | "ERR_TIMED_OUT", _) => match host {
            Some(host) => {
                egress_proxy.get_connect_error(host).unwrap_or_else(|| JobError::Unreachable(host.clone()))
            }
            None => JobError::Network(code),
        },
        // A renderer crash during a navigation is first reported as this code. Aborts that a site can cause are handled
        // earlier.
        ("ERR_ABORTED", _) => JobError::Crashed,
        ("ERR_TOO_MANY_REDIRECTS", _) => JobError::RedirectLoop,
        ("ERR_UNSAFE_REDIRECT" | "ERR_UNKNOWN_URL_SCHEME", _) => JobError::RefusedScheme,
        ("ERR_UNSAFE_PORT", _) => JobError::UnsafePort,
        ("ERR_INVALID_AUTH_CREDENTIALS", _) => JobError::SignIn(401),
        ("ERR_HTTP_RESPONSE_CODE_FAILURE", Some(status)) => JobError::EmptyResponse(status),
        _ if code.contains("ERR_CERT") => JobError::Certificate(code),
        _ if code.contains("ERR_SSL") => JobError::Tls(code),
        ("ERR_EMPTY_RESPONSE" | "ERR_CONNECTION_CLOSED" | "ERR_CONNECTION_RESET", _) => JobError::BrokenOff,
        // CDNs reset the stream of a client that they classify as a bot.
        ("ERR_HTTP2_PROTOCOL_ERROR" | "ERR_HTTP2_SERVER_REFUSED_STREAM" | "ERR_HTTP2_STREAM_CLOSED", _) => {
            JobError::Network(code + BOT_REFUSAL_HINT)
        }
        _ => JobError::Network(code),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn only_http2_stream_errors_suggest_bot_blocking() {
        let egress_proxy = EgressProxy::with_system_network().unwrap();
        let format_error = |code| classify_net_error(code, None, None, &egress_proxy).to_string();
        let message = format_error("net::ERR_HTTP2_PROTOCOL_ERROR");
        assert!(message.contains("ERR_HTTP2_PROTOCOL_ERROR; the site may refuse automated browsers"));
        assert!(!format_error("net::ERR_CONTENT_DECODING_FAILED").contains("automated"));
    }
}
