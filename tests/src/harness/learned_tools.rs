//! A cache of learned site tools. Learning takes seconds of browser time, so each fixture is learned once per test
//! run, and its tools are copied to every host that needs them through the backup and restore routes.

use std::{
    collections::HashMap,
    sync::{Arc, LazyLock, Mutex},
};

use reqwest::{Method, RequestBuilder};
use serde_json::Value;
use tokio::sync::OnceCell;

use crate::{
    fixtures::{
        mock_site::MockSite,
        search_variants::{SearchVariant, serve_server_list},
    },
    harness::{
        hosts::{Host, HostKind},
        in_process::create_admin_token,
        mcp_client::create_http_client,
        rest_client::RestClient,
    },
};

/// The index of the `account` column in a row of `site_tools`.
const ACCOUNT_COLUMN: usize = 3;

/// The rows of an account's `site_tools` table for one site.
#[derive(Clone)]
pub struct LearnedTools {
    /// The `host:port` of the site that they were learned on.
    authority: String,
    rows: Value,
}

type CacheEntry = Arc<OnceCell<LearnedTools>>;

fn build_database_request(host: &Host, method: Method, account: &str) -> RequestBuilder {
    create_http_client()
        .request(method, format!("{}/admin/store/account-{account}", host.origin))
        .bearer_auth(create_admin_token())
}

async fn dump_database(host: &Host, account: &str) -> Value {
    let response = build_database_request(host, Method::GET, account).send().await.unwrap();
    response.error_for_status().unwrap().json().await.unwrap()
}

impl LearnedTools {
    /// The owner's tools on `host`, all of which must be for the site at `authority`.
    pub async fn export(host: &Host, authority: &str) -> Self {
        let rows = dump_database(host, "owner").await["tables"]["site_tools"].take();
        Self { authority: authority.to_owned(), rows }
    }

    /// The `search` and `read_page` tools of `build`. The first call for each build learns them.
    async fn get_or_learn(build: &SearchVariant) -> Self {
        static CACHE: LazyLock<Mutex<HashMap<&str, CacheEntry>>> = LazyLock::new(Mutex::default);
        let cell = Arc::clone(CACHE.lock().unwrap().entry(build.name).or_default());
        let learn = async || {
            let (host, site) = (Host::start_gateway(HostKind::Binary, &[]).await, MockSite::start());
            (build.serve)(&site);
            RestClient::from_host(&host).learn_search(&site.build_url("/")).await;
            Self::export(&host, &site.get_authority()).await
        };
        cell.get_or_init(learn).await.clone()
    }

    /// All tools that `RestClient::index_site` learns from `serve_server_list`. The first call learns them.
    pub async fn get_or_index_server_list() -> Self {
        static CACHE: OnceCell<LearnedTools> = OnceCell::const_new();
        let index_site = async || {
            let (host, site) = (Host::start_gateway(HostKind::Binary, &[]).await, MockSite::start());
            serve_server_list(&site);
            RestClient::from_host(&host).index_site(&site.build_url("/")).await;
            Self::export(&host, &site.get_authority()).await
        };
        CACHE.get_or_init(index_site).await.clone()
    }

    /// Adds the tools to `account` on `host`, as if they had been learned on the site at `authority`.
    pub async fn import(&self, host: &Host, account: &str, authority: &str) {
        let to_slug = |authority: &str| authority.replace(['.', ':'], "_");
        let rows = self.rows.to_string();
        let rows =
            rows.replace(&self.authority, authority).replace(&to_slug(&self.authority), &to_slug(authority));
        let mut dump = dump_database(host, account).await;
        for mut row in serde_json::from_str::<Vec<Value>>(&rows).unwrap() {
            row[ACCOUNT_COLUMN] = account.into();
            dump["tables"]["site_tools"].as_array_mut().unwrap().push(row);
        }
        let response = build_database_request(host, Method::PUT, account).json(&dump).send().await.unwrap();
        assert_eq!(response.status(), 200, "{:?}", response.text().await);
    }
}

/// Serves `build` on a new site, and gives `account` on `host` the tools that `RestClient::learn_search` would.
pub async fn start_learned_site(host: &Host, account: &str, build: &SearchVariant) -> MockSite {
    let (tools, site) = (LearnedTools::get_or_learn(build).await, MockSite::start());
    (build.serve)(&site);
    tools.import(host, account, &site.get_authority()).await;
    site
}
