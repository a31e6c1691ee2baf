//! Admin endpoints for the operator's commands: node checks, the master key check, and paginated backup and restore.

use std::sync::Arc;

use axum::{
    Router,
    body::Body,
    extract::{FromRequestParts, Path, State},
    response::Response,
    routing::{get, post},
};
use futures::future::join_all;
use http::{HeaderMap, StatusCode, header, request::Parts};
use porthole_wire::{Format, JobError, JobKind, ReadRequest, TextRange, WebUrl, limits, parse_authorization};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};

pub use super::key_check::{KeyCheck, check_master_key};
use super::{
    extract::{FormFields, read_body},
    key_check::check_master_key_page,
    response::build_json_response,
};
pub use crate::store::backup::DatabaseDump;
use crate::{
    auth::{TokenPurpose, random},
    context::{backends::Backends, state::AppState},
    host::{JobExecutor, NodeRole},
    store::{
        AccountId, DIRECTORY_DATABASE, StoreError,
        backup::{BackUp, BackupCursor, HasUserData, ListAccounts, Restore, StageRestore},
        get_migrations,
        transfer::TransferId,
    },
};

/// GET returns a `Page` of the `Inventory`. On `{STORE_PATH}/{database}`, GET returns a `Page` of the `DatabaseDump`, POST
/// stages one page of a dump and returns the next cursor, and PUT takes the last page and replaces the database.
pub const STORE_PATH: &str = "/admin/store";
/// The query parameter that continues a paged operation.
pub const CURSOR_PARAMETER: &str = "cursor";
/// Takes a form with the `page` URL to read, and returns one `NodeCheck` for each node.
pub const NODES_PATH: &str = "/admin/nodes";
/// GET returns a `Page` of a `KeyCheck`. Requires the owner's token or a token signed with the master key.
pub const KEY_CHECK_PATH: &str = "/admin/key-check";
/// The size limit of one request or response. A page is about 1 MiB plus one row, whatever the size of its database.
pub const MAX_BODY_BYTES: usize = 16 << 20;
const INVENTORY_PAGE_SIZE: usize = 1_000;

/// A partial result has its own JSON shape, so that no client can take it for a complete one.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum Page<T> {
    Partial { content: T, next_cursor: String },
    Last(T),
}

impl<T> Page<T> {
    fn new(content: T, next_cursor: Option<impl Serialize>) -> Self {
        match next_cursor {
            Some(cursor) => Self::Partial { content, next_cursor: encode_cursor(&cursor) },
            None => Self::Last(content),
        }
    }
}

fn encode_cursor(cursor: &impl Serialize) -> String {
    serde_json::json!(cursor).to_string()
}

/// The decoded [`CURSOR_PARAMETER`], if the request has one.
struct Cursor<T>(Option<T>);

impl<T: DeserializeOwned + Send> FromRequestParts<Arc<AppState>> for Cursor<T> {
    type Rejection = (StatusCode, &'static str);

    fn from_request_parts(
        request: &mut Parts,
        _: &Arc<AppState>,
    ) -> impl Future<Output = Result<Self, Self::Rejection>> {
        let query = FormFields::parse(request.uri.query().unwrap_or_default().as_bytes());
        let cursor = query.get(CURSOR_PARAMETER).map(serde_json::from_str).transpose();
        std::future::ready(cursor.map(Self).or(Err((StatusCode::BAD_REQUEST, "The cursor is not valid."))))
    }
}

#[derive(Serialize, Deserialize)]
pub struct Inventory {
    /// Database names. The `DIRECTORY` database is last.
    pub databases: Vec<String>,
    /// Whether a restore would overwrite user data.
    pub is_in_use: bool,
    /// The newest format versions that this server supports.
    directory_format: usize,
    account_format: usize,
}

impl Inventory {
    pub fn append_page(&mut self, page: Self) {
        self.databases.extend(page.databases);
    }

    pub fn supports_format(&self, database: &str, dump: &DatabaseDump) -> bool {
        dump.format
            <= if database == DIRECTORY_DATABASE { self.directory_format } else { self.account_format }
    }
}

#[derive(Serialize, Deserialize)]
pub struct NodeCheck {
    pub node: String,
    pub failure: Option<JobError>,
}

type AdminResult = Result<Response, (StatusCode, String)>;

pub(crate) fn router() -> Router<Arc<AppState>> {
    Router::new()
        .route(NODES_PATH, post(check_nodes))
        .route(KEY_CHECK_PATH, get(serve_key_check))
        .route(STORE_PATH, get(get_inventory))
        .route(
            &format!("{STORE_PATH}/{{database}}"),
            get(export_database).post(stage_restore).put(restore_database),
        )
}

fn get_bearer_token(headers: &HeaderMap) -> &str {
    let value = headers.get(header::AUTHORIZATION);
    value.and_then(|value| parse_authorization("bearer", value.as_bytes())).unwrap_or_default()
}

/// Extractor that requires an admin token signed with the master key.
struct MasterKeyAuth(Arc<AppState>);

impl FromRequestParts<Arc<AppState>> for MasterKeyAuth {
    type Rejection = (StatusCode, &'static str);

    fn from_request_parts(
        request: &mut Parts,
        state: &Arc<AppState>,
    ) -> impl Future<Output = Result<Self, Self::Rejection>> {
        let verified = state.settings.keyring.verify::<IgnoredAny>(
            TokenPurpose::Admin,
            get_bearer_token(&request.headers),
            state.now_ms(),
        );
        let message = "PORTHOLE_MASTER_KEY is not this server's, or this machine's clock is behind.";
        std::future::ready(
            verified.map(|_| Self(Arc::clone(state))).ok_or((StatusCode::UNAUTHORIZED, message)),
        )
    }
}

fn build_ok_response(value: &impl Serialize) -> Response {
    build_json_response(StatusCode::OK, serde_json::to_string(value).unwrap_or_default())
}

fn map_store_error(StoreError(message): StoreError) -> (StatusCode, String) {
    (StatusCode::SERVICE_UNAVAILABLE, format!("Storage failed: {message}."))
}

fn require_owner_token(state: &AppState, headers: &HeaderMap) -> Result<(), (StatusCode, String)> {
    let error = || (StatusCode::UNAUTHORIZED, "PORTHOLE_TOKEN is not this server's.".to_owned());
    state.settings.token.matches(get_bearer_token(headers)).then_some(()).ok_or_else(error)
}

async fn check_nodes(
    State(state): State<Arc<AppState>>,
    headers: HeaderMap,
    fields: FormFields,
) -> AdminResult {
    require_owner_token(&state, &headers)?;
    let page = fields
        .get_trimmed("page")
        .parse::<WebUrl>()
        .map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let backends = &state.gateway.backends;
    let remotes = backends.nodes.list_remote_nodes(NodeRole::Any).into_iter();
    let mut executors: Vec<(_, Arc<dyn JobExecutor>)> =
        remotes.map(|client| (client.origin.to_string(), Arc::new(client) as _)).collect();
    if executors.is_empty() {
        executors.push(("in the server".to_owned(), Arc::clone(&backends.nodes)));
    }
    let read = JobKind::Read(ReadRequest::new(page, Format::Text, TextRange { offset: 0, max_chars: 1 }));
    let checks = executors.into_iter().map(async |(node, nodes)| {
        let single_node_backends =
            Backends { nodes, trace_id: random::generate_id(), ..Backends::clone(backends) };
        let page = single_node_backends.open_page(read.clone(), limits::DEFAULT_TIMEOUT_MS, drop).await;
        let failure =
            page.map_or_else(Some, |page| (page.status >= 400).then_some(JobError::Status(page.status)));
        NodeCheck { node, failure }
    });
    Ok(build_ok_response(&join_all(checks).await))
}

async fn serve_key_check(
    State(state): State<Arc<AppState>>,
    master_key_auth: Result<MasterKeyAuth, (StatusCode, &'static str)>,
    headers: HeaderMap,
    Cursor(after): Cursor<AccountId>,
) -> AdminResult {
    if master_key_auth.is_err() {
        require_owner_token(&state, &headers)?;
    }
    let (check, next_cursor) = check_master_key_page(&state, after).await.map_err(map_store_error)?;
    Ok(build_ok_response(&Page::new(check, next_cursor)))
}

async fn get_inventory(MasterKeyAuth(state): MasterKeyAuth, Cursor(after): Cursor<AccountId>) -> AdminResult {
    let (accounts, next_cursor) =
        state.list_account_page(after, INVENTORY_PAGE_SIZE).await.map_err(map_store_error)?;
    let owner = AccountId::owner();
    let is_in_use = !state
        .stores
        .run_on_directory(ListAccounts { after_id: None, limit: 1 })
        .await
        .map_err(map_store_error)?
        .is_empty()
        || state.stores.run_on_account(&owner, HasUserData {}).await.map_err(map_store_error)?;
    let directory = next_cursor.is_none().then(|| DIRECTORY_DATABASE.to_owned());
    let inventory = Inventory {
        is_in_use,
        directory_format: get_migrations(DIRECTORY_DATABASE).len(),
        account_format: get_migrations(&owner.to_database_name()).len(),
        databases: accounts.iter().map(AccountId::to_database_name).chain(directory).collect(),
    };
    Ok(build_ok_response(&Page::new(inventory, next_cursor)))
}

/// Returns the account that owns `database`, or `None` for the `DIRECTORY` database.
fn parse_database_name(database: &str) -> Result<Option<AccountId>, (StatusCode, String)> {
    let account = AccountId::from_database_name(database);
    let is_known = account.is_some() || database == DIRECTORY_DATABASE;
    is_known.then_some(account).ok_or((StatusCode::NOT_FOUND, "There is no such database.".to_owned()))
}

async fn export_database(
    MasterKeyAuth(state): MasterKeyAuth,
    Path(database): Path<String>,
    Cursor(cursor): Cursor<BackupCursor>,
) -> AdminResult {
    let (dump, next_cursor) = state
        .stores
        .run_on_account_or_directory(parse_database_name(&database)?.as_ref(), BackUp(cursor))
        .await
        .map_err(map_store_error)?;
    Ok(build_ok_response(&Page::new(dump, next_cursor)))
}

async fn read_dump(state: &AppState, body: Body) -> Result<DatabaseDump, (StatusCode, String)> {
    serde_json::from_slice(&read_body(state, body, MAX_BODY_BYTES).await?)
        .map_err(|_| (StatusCode::BAD_REQUEST, "The request body is not a valid database dump.".to_owned()))
}

async fn stage_restore(
    MasterKeyAuth(state): MasterKeyAuth,
    Path(database): Path<String>,
    Cursor(transfer): Cursor<TransferId>,
    body: Body,
) -> AdminResult {
    let (account, page) = (parse_database_name(&database)?, read_dump(&state, body).await?);
    let transfer = state
        .stores
        .run_on_account_or_directory(account.as_ref(), StageRestore { transfer, page })
        .await
        .map_err(map_store_error)?;
    Ok(build_ok_response(&encode_cursor(&transfer)))
}

async fn restore_database(
    MasterKeyAuth(state): MasterKeyAuth,
    Path(database): Path<String>,
    Cursor(transfer): Cursor<TransferId>,
    body: Body,
) -> AdminResult {
    let (account, last_page) = (parse_database_name(&database)?, read_dump(&state, body).await?);
    state
        .stores
        .run_on_account_or_directory(account.as_ref(), Restore { transfer, last_page })
        .await
        .map_err(map_store_error)?;
    account.inspect(|account| state.invalidate_account(account));
    state.account_nodes.invalidate_cache();
    Ok(build_ok_response(&()))
}
