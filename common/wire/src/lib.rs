//! The types that the gateway and a browser node share, without I/O: jobs, job events, and the network policy.

pub mod limits;
mod net;
mod protocol;
mod secret;
pub mod settings;
mod text;

pub use self::{
    net::{
        challenge::{
            BOT_REFUSAL_HINT, CHALLENGE_SELECTOR, MAX_CHALLENGE_TEXT_BYTES, has_challenge_header,
            is_challenge, is_challenge_element,
        },
        charset::detect_encoding,
        ip::{is_loopback, is_public},
        media_type::is_document_media_type,
        pasted_url::unwrap_pasted_url,
        policy::{AddressFilter, Authority, BlockReason, HostList, InvalidHostEntry, NetworkPolicy},
        request_pattern::{RequestPattern, RequestPatternError, SOCKET_METHOD},
        response::{get_declared_encoding, is_redirect_status},
        user_agent::{Contact, InvalidContact, format_browser_user_agent, format_http_user_agent},
        web_url::{OriginError, UrlError, WebUrl, parse_origin},
    },
    protocol::{
        audit::{Audit, AuditReport, Category, CheckStatus, Device, Finding, Metric},
        browse::{
            ANNOTATION_DELIMITERS, Action, ActionError, BrowseStep, PendingApproval, SiteSecret, StepResult,
            WriteOutcome,
        },
        chunk::{
            Heading, Outline, Passage, PassageMatches, SplitMode, TextChunk, TextRange, compute_fingerprint,
            sample_headings,
        },
        error::{AccountNodeError, JobError},
        event::{JobEvent, JobOutcome, JobStage, PageBody, PageContent},
        fetch::{FETCH_PATH, FetchHead, FetchRequest, HttpError, MAX_FETCH_HEAD_BYTES},
        id::Id,
        job::{
            AFFINITY_HEADER, CHECK_PATH, ExportRequest, FollowUp, Format, JOBS_PATH, Job, JobKind, JobOwner,
            PROTOCOL_VERSION, ReadRequest, VERSION_HEADER,
        },
        link::LinkLine,
        main_content::{BoilerplateKind, PageMetadata},
        omission::Omission,
        page_ranges::{InvalidPageRanges, PageRanges},
        record::{BoundedList, PageCall, RecordSection, RunEvent, RunEventKind, RunFile, RunRecord},
        run::{
            CDP_CLIENT_PATH, CallOutcome, EndReason, PageInfo, PageTool, PageTools, RunState, ToolResult,
            Usage,
        },
        screenshot::Screenshot,
        step::{RunOptions, RunStep},
        wait_until::WaitUntil,
        warning::Warning,
    },
    secret::{Secret, parse_authorization},
    text::{
        note_detail::{NoteLabel, NoteUrl},
        redact::{Redactor, SECRET_LENGTH_RANGE},
        relevance::{
            STEM_MATCH_SCORE, SearchTerms, TITLE_MATCH_BONUS, TermMatch, TermScores, WHOLE_WORD_SCORE,
        },
        surrogates::replace_lone_surrogates,
        untrusted::UntrustedText,
        words::{collapse_whitespace, list_contains, split_into_words},
    },
};

/// Implements `Display` for unit-only enums by printing the serialized variant name.
#[macro_export]
macro_rules! display_as_serialized {
    ($($name:ty),*) => {$(
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                serde::Serialize::serialize(self, f)
            }
        }
    )*};
}
