//! Redirect responses, and validation of their targets.

use axum::response::{IntoResponse, Redirect, Response};

/// Always uses status 303: after a 307, a browser would resend the form to `url`.
pub(super) fn redirect_to(url: &str) -> Response {
    Redirect::to(url).into_response()
}

/// Returns the redirect target after sign-in: `next` if it is a path on this origin, otherwise `/dashboard`.
pub(super) fn sanitize_next_path(next: &str) -> &str {
    let is_local_path = next.starts_with('/')
        && !next.starts_with("//")
        && next.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\');
    if is_local_path { next } else { "/dashboard" }
}
