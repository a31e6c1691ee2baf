//! Records the requests and responses of a learning run's pages. They are stored only in memory.

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use porthole_recipe::{MAX_RESPONSE_BODY_BYTES, SiteResponse, learn::Exchange};
use serde_json::{Value, json};
use url::Url;

use crate::{
    cdp::{CdpSession, commands::UntypedCommand},
    runs::approval::read_body,
};

const MAX_RECORDED_REQUESTS: usize = 150;
/// Maximum total size of the response bodies of one page.
pub(crate) const MAX_RECORDED_BYTES: usize = 32 << 20;
pub(crate) const MAX_POST_DATA_BYTES: usize = 256 << 10;

#[derive(Clone, Default)]
pub(crate) struct NetworkRecording {
    requests: Vec<RecordedRequest>,
    body_bytes: usize,
}

#[derive(Clone)]
struct RecordedRequest {
    id: String,
    /// One exchange per redirect hop. All of them get the final response.
    hops: Vec<Exchange>,
    response: Option<SiteResponse>,
    body_bytes: usize,
    body: Option<Shared<BoxFuture<'static, Option<String>>>>,
}

fn parse_headers(message: &Value) -> Vec<(String, String)> {
    let headers = message["headers"].as_object().into_iter().flatten();
    headers
        .filter_map(|(name, value)| Some((name.to_ascii_lowercase(), value.as_str()?.to_owned())))
        .collect()
}

fn parse_http_url(message: &Value) -> Option<Url> {
    message["url"].as_str()?.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "http" | "https"))
}

impl NetworkRecording {
    pub(crate) fn on_network_event(
        &mut self,
        session: &CdpSession,
        method: &str,
        params: &str,
    ) -> Option<()> {
        let event: Value = params.parse().ok()?;
        let id = event["requestId"].as_str()?;
        if method == "Network.requestWillBeSent" {
            return self.on_request_sent(id, &event);
        }
        let request = self.requests.iter_mut().find(|request| request.id == id)?;
        match method {
            "Network.responseReceived" => {
                let (head, status) =
                    (&event["response"], event["response"]["status"].as_u64()?.try_into().ok()?);
                request.response = Some(SiteResponse {
                    url: parse_http_url(head)?,
                    status,
                    headers: parse_headers(head),
                    body: String::new(),
                });
            }
            "Network.dataReceived" => {
                request.body_bytes += usize::try_from(event["dataLength"].as_u64()?).ok()?;
            }
            // Requests the body immediately, because Chromium discards it with its page.
            "Network.loadingFinished"
                if request.body_bytes <= MAX_RESPONSE_BODY_BYTES
                    && self.body_bytes + request.body_bytes <= MAX_RECORDED_BYTES =>
            {
                self.body_bytes += request.body_bytes;
                let body_future = session
                    .call::<Value, _>(UntypedCommand("Network.getResponseBody", json!({ "requestId": id })));
                let decode_body = |result: Value| match result["body"].as_str()? {
                    body if result["base64Encoded"] == true => {
                        String::from_utf8(BASE64_STANDARD.decode(body).ok()?).ok()
                    }
                    body => Some(body.to_owned()),
                };
                request.body =
                    Some(body_future.map(move |result| decode_body(result.ok()?)).boxed().shared());
            }
            _ => {}
        }
        Some(())
    }

    fn on_request_sent(&mut self, id: &str, event: &Value) -> Option<()> {
        let (cdp_request, kind) = (&event["request"], event["type"].as_str()?);
        let url = parse_http_url(cdp_request)?;
        let is_jsonp = kind == "Script"
            && url.query_pairs().any(|(name, _)| porthole_recipe::learn::is_jsonp_callback_parameter(&name));
        let hop = Exchange {
            method: cdp_request["method"]
                .as_str()
                .filter(|_| is_jsonp || matches!(kind, "Document" | "XHR" | "Fetch"))?
                .to_owned(),
            headers: parse_headers(cdp_request),
            body: read_body(cdp_request)?,
            is_document: kind == "Document",
            response: SiteResponse::from_body(&url, String::new()),
            url,
        };
        let has_capacity = self.requests.len() < MAX_RECORDED_REQUESTS;
        match self.requests.iter_mut().find(|request| request.id == id) {
            Some(request) if request.hops.len() < 5 => request.hops.push(hop),
            None if has_capacity => self.requests.push(RecordedRequest {
                id: id.to_owned(),
                hops: vec![hop],
                response: None,
                body_bytes: 0,
                body: None,
            }),
            _ => {}
        }
        Some(())
    }

    pub(crate) fn request_count(&self) -> usize {
        self.requests.len()
    }

    /// Returns the exchanges whose responses were received in full.
    pub(crate) async fn into_exchanges(self) -> Vec<Exchange> {
        let mut exchanges = Vec::new();
        for RecordedRequest { hops, response, body, .. } in self.requests {
            if let Some((response, body)) = response.zip(body) {
                let response = SiteResponse { body: body.await.unwrap_or_default(), ..response };
                exchanges.extend(hops.into_iter().map(|hop| Exchange { response: response.clone(), ..hop }));
            }
        }
        exchanges
    }
}
