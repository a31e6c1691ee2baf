//! Which CDP commands a client may send to a run's browser, and in what form.

use std::{collections::HashMap, sync::LazyLock};

use serde_json::{Map, Value};
use url::Url;

/// Maps each allowed command to the names of its allowed parameters.
static ALLOWED_COMMANDS: LazyLock<HashMap<&str, Vec<&str>>> = LazyLock::new(|| {
    let lines =
        include_str!("allowed.txt").lines().filter(|line| !line.starts_with('#')).map(str::split_whitespace);
    lines.filter_map(|mut words| Some((words.next()?, words.collect()))).collect()
});

/// The prefix of every rejection message.
pub(crate) const REJECTION_PREFIX: &str = "Porthole does not allow";

#[derive(Debug, thiserror::Error)]
pub(crate) enum CommandRejection {
    #[error("{REJECTION_PREFIX} {0}")]
    Method(String),
    #[error("{REJECTION_PREFIX} the parameter {name} of {method}")]
    Parameter { method: String, name: String },
    #[error("{REJECTION_PREFIX} any URL but http, https, data and about:blank")]
    Url,
    #[error("{REJECTION_PREFIX} dragging the node's files")]
    FileDrag,
}

/// The parameter values that the node enforces on a client's commands.
pub(crate) struct ParamOverrides {
    pub(crate) proxy_url: String,
    pub(crate) download_behavior: Value,
}

/// Returns whether `url` is web content, as opposed to a local file or a browser-internal page.
pub(crate) fn is_web_content_url(url: &str) -> bool {
    let scheme = url.split(':').next().unwrap_or_default();
    matches!(scheme, "" | "http" | "https" | "about" | "data" | "blob" | "chrome-error")
}

/// Validates and rewrites `params`. Returns the method to send.
pub(crate) fn filter_command<'a>(
    method: &'a str,
    params: &mut Map<String, Value>,
    overrides: &ParamOverrides,
) -> Result<&'a str, CommandRejection> {
    let allowed_params =
        ALLOWED_COMMANDS.get(method).ok_or_else(|| CommandRejection::Method(method.to_owned()))?;
    if let Some(name) = params.keys().find(|name| !allowed_params.contains(&name.as_str())) {
        return Err(CommandRejection::Parameter { method: method.to_owned(), name: name.clone() });
    }
    match method {
        "Page.navigate" | "Target.createTarget" | "Fetch.continueRequest" => {
            if let Some(url) = params.get_mut("url") {
                // Sends the normalized URL, so that the browser cannot parse it differently.
                *url = normalize_allowed_url(url).ok_or(CommandRejection::Url)?.into();
            }
        }
        "Input.dispatchDragEvent"
            if params
                .get("data")
                .and_then(|data| data.get("files"))
                .is_some_and(|files| *files != Value::Array(Vec::new())) =>
        {
            return Err(CommandRejection::FileDrag);
        }
        // With `nativeVirtualKeyCode`, a key that the page ignores triggers the browser's own shortcuts.
        "Input.dispatchKeyEvent" => drop(params.remove("nativeVirtualKeyCode")),
        // A session without `flatten` takes its commands nested in another command, whose content is not filtered.
        "Target.attachToTarget" | "Target.setAutoAttach" => {
            drop(params.insert("flatten".into(), true.into()));
        }
        "Target.createBrowserContext" => {
            params.insert("proxyServer".into(), overrides.proxy_url.clone().into());
            params.insert("proxyBypassList".into(), "<-loopback>".into());
        }
        "Browser.setDownloadBehavior" | "Page.setDownloadBehavior" => {
            params.extend(overrides.download_behavior.as_object().cloned().unwrap_or_default());
            return Ok("Browser.setDownloadBehavior");
        }
        _ => {}
    }
    Ok(method)
}

fn normalize_allowed_url(input: &Value) -> Option<String> {
    let input = input.as_str()?;
    let url = Url::parse(if input.is_empty() { "about:blank" } else { input }).ok()?;
    let is_web = matches!((url.scheme(), url.path()), ("http" | "https" | "data", _) | ("about", "blank"));
    is_web.then(|| url.into())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn filter_params(method: &str, params: &Value) -> Option<Value> {
        let overrides = ParamOverrides {
            proxy_url: "egress".into(),
            download_behavior: json!({ "downloadPath": "downloads" }),
        };
        let mut params = params.as_object().unwrap().clone();
        filter_command(method, &mut params, &overrides).ok().map(|_| params.into())
    }

    #[test]
    fn no_listed_parameter_names_a_file_or_a_proxy() {
        let is_file_or_proxy_param =
            |name: &&&str| ["file", "path", "proxy"].iter().any(|word| name.to_lowercase().contains(word));
        let mut actual: Vec<_> =
            ALLOWED_COMMANDS.values().flatten().filter(is_file_or_proxy_param).copied().collect();
        actual.sort_unstable();
        actual.dedup();
        // `downloadPath` is overridden. The others are a boolean, and the paths of a cookie, a DOM node and a cached
        // URL.
        assert_eq!(actual, ["downloadPath", "enableFileChooserOpenedEvent", "path", "pathFilter"]);
    }

    #[test]
    fn proxy_and_download_path_are_overridden() {
        assert_eq!(
            filter_params("Target.createBrowserContext", &json!({ "proxyServer": "direct://" })),
            None
        );
        assert_eq!(
            filter_params("Target.createBrowserContext", &json!({})).unwrap()["proxyServer"],
            "egress"
        );
        assert_eq!(
            filter_params("Page.setDownloadBehavior", &json!({ "downloadPath": "/" })).unwrap()["downloadPath"],
            "downloads"
        );
    }

    proptest! {
        #[test]
        fn no_command_gets_a_file_a_proxy_or_an_unlisted_parameter(
            method in prop::sample::select(&[
                "Page.navigate", "Target.createTarget", "Fetch.continueRequest", "Input.dispatchDragEvent", "Target.setAutoAttach",
                "Target.createBrowserContext", "Page.setDownloadBehavior", "Browser.setDownloadBehavior", "DOM.setFileInputFiles",
            ][..]),
            given in prop::collection::vec((
                "url|URL|data|flatten|proxyServer|proxyBypassList|downloadPath|behavior|files",
                prop::sample::select(vec![json!("file:///secret"), json!(["/secret"]), json!({ "files": ["/secret"] }), json!(false), json!(null)]),
            ), 0..3),
        ) {
            if let Some(params) = filter_params(method, &given.into_iter().collect()) {
                let risky = ["/url", "/URL", "/data/files", "/files", "/proxyServer", "/downloadPath"].map(|pointer| params.pointer(pointer));
                prop_assert!(!json!(risky).to_string().contains("secret") && params["flatten"] != false, "{} {}", method, params);
            }
        }

        #[test]
        fn allowed_url_is_http_or_about_blank(url in "( |\t|\n|view-source:|blob:|about:|blank|version|FILE:|file:|chrome:|http:|//|/|a|#){0,5}") {
            if let Some(params) = filter_params("Page.navigate", &json!({ "url": url })) {
                let sent = params["url"].as_str().unwrap();
                prop_assert!(sent.starts_with("http://") || sent == "about:blank" || sent.starts_with("about:blank#"), "{}", sent);
            }
        }
    }
}
