//! Converts requests and responses between JavaScript and `http` types. The conversions of the `worker` crate stream
//! every body and cross the Wasm boundary several times for each header, which costs more than handling a small
//! request.

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use futures::{TryFutureExt, stream};
use http::{Request, Response, header};
use worker::{
    IntoResponse,
    js_sys::{Array, Uint8Array},
    send::SendFuture,
    wasm_bindgen_futures::JsFuture,
    web_sys,
};

/// A longer body is streamed, so that the gateway can reject it before it is fully received.
const MAX_BUFFERED_BODY_BYTES: usize = 64 << 10;

pub(crate) fn to_http_request(request: web_sys::Request) -> worker::Result<Request<Body>> {
    let mut head = Request::builder().method(&*request.method()).uri(request.url());
    // A header name or value cannot contain a newline, so it is a safe separator.
    let headers = String::from(Array::from(&request.headers()).flat(1).join("\n"));
    let mut parts = headers.split('\n');
    while let (Some(name), Some(value)) = (parts.next(), parts.next()) {
        head = head.header(name, value);
    }
    let content_length = head
        .headers_ref()
        .and_then(|headers| headers.get(header::CONTENT_LENGTH)?.to_str().ok()?.parse().ok());
    let body = if content_length.is_some_and(|bytes: usize| bytes <= MAX_BUFFERED_BODY_BYTES) {
        let buffered_body =
            async move { Ok(Uint8Array::new(&JsFuture::from(request.array_buffer()?).await?).to_vec()) };
        Body::from_stream(stream::once(SendFuture::new(
            buffered_body.map_err(|error: worker::Error| error.to_string()),
        )))
    } else {
        request.body().map_or_else(Body::empty, |stream| Body::new(worker::Body::new(stream)))
    };
    Ok(head.body(body)?)
}

pub(crate) async fn to_js_response(response: Response<Body>) -> worker::Result<web_sys::Response> {
    if response.body().size_hint().exact().is_none_or(|bytes| bytes == 0) {
        return response.into_raw().map_err(|error| error.into().to_string().into());
    }
    let (head, body) = response.into_parts();
    let buffered_body: Bytes =
        axum::body::to_bytes(body, usize::MAX).await.map_err(|error| error.to_string())?;
    let (init, headers) = (web_sys::ResponseInit::new(), web_sys::Headers::new()?);
    for (name, value) in head.headers.iter().filter(|(name, _)| *name != header::CONTENT_LENGTH) {
        headers.append(name.as_str(), str::from_utf8(value.as_bytes())?)?;
    }
    init.set_status(head.status.as_u16());
    init.set_headers(&headers);
    Ok(web_sys::Response::new_with_opt_js_u8_array_and_init(
        Some(&Uint8Array::from(&buffered_body[..])),
        &init,
    )?)
}
