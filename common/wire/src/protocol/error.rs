//! The errors of a job. Each message names the cause and what to try next.

use serde::{Deserialize, Serialize};

use crate::{Authority, BlockReason, EndReason, WaitUntil, limits};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error, strum::IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum JobError {
    #[error(
        "Porthole's guard, not the site, refused {target}: {reason}. \
         The operator can allow it by adding {target} to PORTHOLE_ALLOW_HOSTS, which other accounts than the \
         owner's get only with PORTHOLE_SHARE_HOSTS."
    )]
    Refused {
        target: Authority,
        #[serde(rename = "why")]
        reason: BlockReason,
    },
    #[error("the page redirects to a URL that is not http or https, which Porthole's guard refuses.")]
    RefusedScheme,
    #[error("not_in_scope: the URL leads to a site that is not in this connection's scope.")]
    NotInScope,
    #[error("the host {0} was not found (DNS lookup failed). Check its spelling.")]
    HostNotFound(Authority),
    #[error("{0} refused the connection. Check the URL and port, or try again later.")]
    ConnectionRefused(Authority),
    #[error("{0} could not be reached. Check the URL, or try again later.")]
    Unreachable(Authority),
    #[error(
        "the outbound proxy did not connect to {target} (HTTP {status}). \
         Check the URL; the operator can check PORTHOLE_PROXY."
    )]
    ProxyDeclined { target: Authority, status: u16 },
    #[error("the outbound proxy could not be reached. The operator can check PORTHOLE_PROXY.")]
    ProxyUnreachable,
    #[error("the site closed the connection before the response was complete. Try again, or check the URL.")]
    BrokenOff,
    #[error("the site's TLS certificate is not trusted ({0}), and Porthole does not read such sites.")]
    Certificate(String),
    #[error("a secure connection could not be set up ({0}). If the site has no https, pass its http:// URL.")]
    Tls(String),
    #[error("the site redirects in a loop (too many redirects). It may need a sign-in; try another page.")]
    RedirectLoop,
    #[error("browsers refuse this port because it belongs to another protocol. Check the port.")]
    UnsafePort,
    #[error("the page did not load ({0}). Try again, or check the URL.")]
    Network(String),
    #[error("the site answered HTTP {0} with no content. Check the URL, or try again later.")]
    EmptyResponse(u16),
    #[error("the site asks for a sign-in (HTTP {0}), and Porthole does not sign in. Try a public page.")]
    SignIn(u16),
    #[error(
        "the site blocked this read with a bot challenge (HTTP {0}). Porthole does not solve those; try another source."
    )]
    Challenge(u16),
    #[error("timed out: the site did not answer within {0} ms. Try again later, or check the URL.")]
    NoAnswer(u32),
    #[error(
        "timed out: the page did not reach \"{wait}\" within {ms} ms. \
         Pass bestAttempt: true to get what has loaded, or allow more time."
    )]
    WaitMissed { wait: WaitUntil, ms: u32 },
    #[error("timed out: the work on this page did not end within {0} ms. Try again, or allow more time.")]
    Deadline(u32),
    #[error("the page stopped responding, probably in a script that never ends. Try another page.")]
    Unresponsive,
    #[error(
        "the page crashed the browser tab, perhaps by using too much memory. Try again, or try another page."
    )]
    Crashed,
    #[error("{0} is not a valid CSS selector. Pass one such as \"main\" or \"#content .post\".")]
    BadSelector(String),
    #[error("selector matches nothing on the page. Pass another, or leave it out to read the whole page.")]
    SelectorNotFound,
    #[error(
        "Timeout of {ms}ms reached waiting for DOM selector \"{0}\". \
         Check waitForSelector, or leave it out to see what the page shows.",
        ms = limits::MAX_READ_WAIT_MS
    )]
    SelectorTimeout(String),
    #[error(
        "the PDF has no text, only images: it is probably a scan. Porthole does not read text in images."
    )]
    PdfScanned,
    #[error("the PDF is encrypted, and needs a password. Look for an open copy.")]
    PdfEncrypted,
    #[error("the PDF is damaged. Look for another copy.")]
    PdfUnreadable,
    #[error("the PDF is larger than {} MiB, which is Porthole's size limit.", limits::MAX_BODY_BYTES >> 20)]
    PdfTooLarge,
    #[error("pages is out of range: the PDF's last page is {page_count}.")]
    PagesOutOfRange { page_count: u32 },
    #[error("the document is encrypted, with a password or DRM. Look for an open copy.")]
    DocumentEncrypted,
    #[error("the document is damaged, or in a format that Porthole does not read. Look for another copy.")]
    DocumentDamaged,
    #[error("the file is larger than {} MiB, which is Porthole's size limit.", limits::MAX_BODY_BYTES >> 20)]
    DocumentTooLarge,
    #[error(
        "the document expands to more data, or is more complex, than can be read in the memory and time allowed. \
         Look for another copy or format."
    )]
    DocumentTooComplex,
    #[error("the node could not start its parser ({0}). Try again.")]
    ParserStart(String),
    #[error("the node has no capture of the page. Read it again.")]
    NoCapture,
    #[error("every browser is busy and the queue is full. Try again in a few seconds.")]
    Busy,
    #[error(
        "timed out: the browser node is overloaded, and too much of this call's timeout was spent waiting for a free \
         browser. Try again in a few seconds."
    )]
    QueueTimeout,
    #[error(
        "timed out: the browser node is overloaded, and had too little CPU time to read the page within {0} ms. \
         Try again later, or with fewer calls at once."
    )]
    Overloaded(u32),
    #[error("the browser node is shutting down. Try again in a few seconds.")]
    Draining,
    #[error("the browser could not start: {0}")]
    BrowserStart(String),
    #[error("the browser connection was lost. Try again.")]
    BrowserLost,
    #[error("the browser could not do a step of the read ({0}). Try again.")]
    Browser(String),
    #[error("the site answered HTTP {0}. Check the URL, or try again later.")]
    Status(u16),
    #[error(
        "the page painted nothing, so there is nothing to measure. It may be blank, hidden or stuck loading."
    )]
    NoPaint,
    #[error("the page navigated to another URL during the audit. Audit the final URL.")]
    MovedDuringAudit,
    #[error("the URL is not an HTML page, and Lighthouse audits only those. Use export for other text.")]
    NotHtml,
    #[error("Lighthouse is not ready: {0}")]
    LighthouseMissing(String),
    #[error("Lighthouse could not finish ({0}). Try again.")]
    Lighthouse(String),
    #[error("the node has no capacity for another runtime. Stop one, or try again later.")]
    RuntimesFull,
    #[error("the run has ended: {0}. Start the runtime again.")]
    RunEnded(EndReason),
    #[error("the node no longer has this run. It keeps a record for a limited time.")]
    RunUnknown,
    #[error("another process is using this profile. Stop that one first.")]
    ProfileInUse,
    #[error("the node could not write to its data directory. The operator can check PORTHOLE_DATA_DIR.")]
    NodeDisk,
    #[error("there is no such page in this run. List its pages, or open one.")]
    NoSuchPage,
    #[error("a run may have {} pages open. Close one first.", limits::MAX_RUN_PAGES)]
    TooManyPages,
    #[error("the URL returned a download or no content, not a page. A download is among the run's files.")]
    NoPageThere,
    #[error("the active page has no tool of that name. List its tools again, since navigation changes them.")]
    NoSuchTool,
    #[error(
        "wrong session type: browse_* tools need a sessionId from browse_open, and page_* tools a runtimeId from page_open."
    )]
    WrongKindOfRun,
    #[error("the run has no such file.")]
    NoSuchFile,
    #[error("no browser node could be reached. Try again; the operator can check PORTHOLE_NODES.")]
    NodeUnreachable,
    #[error(
        "the browser node refused this gateway. The operator must give both the same PORTHOLE_NODE_SECRET."
    )]
    NodeSecret,
    #[error(
        "the browser node's response was not understood. \
         The operator can check that PORTHOLE_NODES names nodes of this version."
    )]
    NodeProtocol,
    #[error(
        "the browser node runs another version of Porthole than its gateway. The operator must upgrade the older one."
    )]
    NodeVersion,
    #[error("the connection to the browser node was lost. Try again.")]
    NodeLost,
    #[error(
        "your own node {0}. Nothing was sent from anywhere else. Check it, or detach it on the dashboard."
    )]
    OwnNode(AccountNodeError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum AccountNodeError {
    #[error("could not be reached")]
    Unreachable,
    #[error("is at an address that this server may not reach")]
    Forbidden,
    #[error("refused its secret")]
    #[serde(rename = "secret")]
    SecretRejected,
    #[error("runs another version of Porthole than this server")]
    #[serde(rename = "version")]
    VersionMismatch,
    #[error("did not respond as a Porthole node does")]
    #[serde(rename = "protocol")]
    ProtocolViolation,
    #[error("must be attached again, because this server's master key has changed")]
    #[serde(rename = "unsealable")]
    DecryptionFailed,
}

impl JobError {
    /// Returns the variant name, for logs and metrics, which must not contain text from a caller or a page.
    pub fn error_code(&self) -> &'static str {
        self.into()
    }

    /// Returns the free-form text that a node supplied, if the variant has any.
    pub fn detail_mut(&mut self) -> Option<&mut String> {
        match self {
            Self::Certificate(detail)
            | Self::Tls(detail)
            | Self::Network(detail)
            | Self::BadSelector(detail)
            | Self::SelectorTimeout(detail)
            | Self::ParserStart(detail)
            | Self::BrowserStart(detail)
            | Self::Browser(detail)
            | Self::LighthouseMissing(detail)
            | Self::Lighthouse(detail) => Some(detail),
            _ => None,
        }
    }
}
