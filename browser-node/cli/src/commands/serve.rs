//! `porthole serve` and `porthole node`.

use std::{
    net::{Ipv4Addr, SocketAddr, ToSocketAddrs},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use axum::{Router, middleware::from_fn_with_state, routing::get};
use porthole_engine::{Node, WarmupPolicy, is_sandbox_enabled};
use porthole_gateway::{AppState, CONNECTOR_PATH, Keyring, ServerSettings};
use porthole_wire::{Secret, settings::SettingsReader};
use tokio::{net::TcpListener, time::timeout};

use super::{NO_SANDBOX_MESSAGE, StopSignals, print_line, warn_if_key_mismatch, warn_if_unsandboxed};
use crate::{
    host::{HostConfig, now_ms},
    listener::serve_http,
    options,
    options::CommandOptions,
    secrets,
    server_lock::acquire_server_lock,
    store::AsyncSqliteStore,
    tunnel::proxy_websocket,
};

const SERVER_WARMUP: WarmupPolicy =
    WarmupPolicy { warm_context_count: 2, prewarms_audit: true, idle_timeout: None, persists_records: true };

/// The check opens every account's database, and must not delay the start of a large server.
const KEY_CHECK_TIMEOUT: Duration = Duration::from_secs(5);

/// Reads all settings of `serve`. `doctor` validates the same ones.
pub(super) fn read_server_config(
    settings: &mut SettingsReader<'_>,
) -> (HostConfig, Option<ServerSettings>, SocketAddr) {
    let (config, server_settings) = (HostConfig::read(settings), ServerSettings::read(settings));
    let listen_address = read_listen_address(settings, config.fleet.is_none());
    check_secret_strength(
        settings,
        listen_address,
        "PORTHOLE_TOKEN",
        server_settings.as_ref().map(|server_settings| &server_settings.token),
    );
    (config, server_settings, listen_address)
}

pub(crate) async fn run_gateway(options: &CommandOptions<'_>) -> anyhow::Result<()> {
    let lookup = secrets::build_settings_lookup(options)?;
    let mut settings = SettingsReader::new(&lookup);
    let (config, server_settings, listen_address) = read_server_config(&mut settings);
    let database_directory = config.database_directory.clone();
    let mut server_settings = settings.finish(server_settings)?;
    let permission_warning = secrets::prepare_database_directory(&database_directory)
        .with_context(|| format!("PORTHOLE_DATA_DIR: cannot create {}", database_directory.display()))?;
    if let Some(warning) = permission_warning {
        eprintln!("Warning: {warning}");
    }
    let _server_lock = acquire_server_lock(&database_directory, config.fleet.is_none())?;

    let signals = StopSignals::register()?;
    let listener = bind_listener(listen_address).await?;
    let local_url = format!("http://{}", to_connectable_address(listener.local_addr()?)).parse()?;
    let origin = server_settings.public_url.get_or_insert(local_url).origin().ascii_serialization();
    let (has_lighthouse, is_hosted) =
        (config.node_settings.lighthouse.is_installed(), server_settings.is_hosted());
    let host = config.build_host(SERVER_WARMUP);
    let monitoring = host
        .embedded_node
        .clone()
        .map(|node| porthole_engine::build_monitoring_router(node, server_settings.token.clone()));
    let state = AppState::new(
        host.gateway.clone(),
        server_settings,
        Arc::new(AsyncSqliteStore::new(Some(database_directory))),
    );
    let server_future = async {
        let claim_link = state.get_claim_link(&origin).await.context("PORTHOLE_DATA_DIR")?;
        let key_check = timeout(KEY_CHECK_TIMEOUT, porthole_gateway::admin::check_master_key(&state)).await;
        warn_if_key_mismatch(
            key_check.context("it timed out; run `porthole doctor`").and_then(|check| Ok(check?)),
        );
        if let Some(node) = &host.embedded_node {
            start_node(node, has_lighthouse).await?;
        }
        eprintln!("Search: {}", host.gateway.describe_search());
        print_line(&format_startup_message(
            &origin,
            &secrets::load_or_create_token(options)?.shell_expression,
            claim_link,
            is_hosted,
        ))?;
        let monitoring = monitoring.unwrap_or_else(|| Router::new().route("/readyz", get("ready\n")));
        let router = porthole_gateway::router(state).layer(axum::Extension(host.create_background_spawner()));
        let router = router
            .layer(from_fn_with_state((host.client.clone(), host.embedded_node.clone()), proxy_websocket))
            .merge(monitoring);
        serve_http(listener, router, signals.wait_for_stop(host.embedded_node.clone())).await;
        Ok(())
    };
    let outcome = server_future.await;
    host.shut_down().await;
    outcome
}

fn format_startup_message(origin: &str, token: &str, claim_link: Option<String>, is_hosted: bool) -> String {
    let url = format!("{origin}{CONNECTOR_PATH}");
    let sections = [
        Some(format!("Porthole is serving {url}")),
        Some(format!(
            "Add it to Claude Code with this line. {origin}/ has the set-up for other clients.\n\n  \
             claude mcp add --transport http porthole {url} --header \"Authorization: Bearer {token}\""
        )),
        Some(format!("That URL has only the read-only tools. {origin}/mcp also has browsing, pages' own tools and site tools.")),
        claim_link.map(|link| format!("To sign in from a client, or to invite people, first become the owner. This link works once:\n\n  {link}")),
        (!is_hosted).then(|| "Hosted assistants such as Claude and ChatGPT need a public https address. docs/running.md has a tunnel recipe.".to_owned()),
    ];
    sections.into_iter().flatten().collect::<Vec<_>>().join("\n\n") + "\n"
}

/// Returns the origin and keyring of an existing server, and the shell expression of its master key.
pub(super) fn read_existing_server_config(
    options: &CommandOptions<'_>,
) -> anyhow::Result<(String, Keyring, String)> {
    let key = secrets::load_master_key(options)?;
    let lookup = |name: &str| {
        if name == secrets::MASTER_KEY_SETTING {
            Some(key.value.clone())
        } else {
            options.create_reader().read_string(name)
        }
    };
    let mut settings = SettingsReader::new(&lookup);
    let (public_url, listen_address) =
        (ServerSettings::read_public_url(&mut settings), read_listen_address(&mut settings, false));
    let keyring = Keyring::read(&mut settings);
    let origin = public_url.map_or(format!("http://{}", to_connectable_address(listen_address)), |url| {
        url.origin().ascii_serialization()
    });
    Ok((origin, settings.finish(keyring)?, key.shell_expression.clone()))
}

/// Prints a claim link. It needs only the master key, so it also works for a Worker.
pub(crate) fn print_claim_link(options: &CommandOptions<'_>) -> anyhow::Result<()> {
    let (origin, keyring, key_expression) = read_existing_server_config(options)?;
    eprintln!("This link works on the server whose master key is {key_expression}.");
    Ok(print_line(&keyring.build_claim_link(&origin, now_ms()))?)
}

pub(crate) async fn run_node(options: &CommandOptions<'_>) -> anyhow::Result<()> {
    let mut settings = options.create_reader();
    options::start_logging(&mut settings);
    let node_settings = options::read_node_settings(&mut settings);
    let secret = settings.require::<Secret>("PORTHOLE_NODE_SECRET", "a node never takes jobs without one");
    let listen_address = read_listen_address(&mut settings, true);
    check_secret_strength(&mut settings, listen_address, "PORTHOLE_NODE_SECRET", secret.as_ref());
    let secret = settings.finish(secret)?;

    let signals = StopSignals::register()?;
    let listener = bind_listener(listen_address).await?;
    let has_lighthouse = node_settings.lighthouse.is_installed();
    let node = Node::new(node_settings, SERVER_WARMUP);
    let server_future = async {
        start_node(&node, has_lighthouse).await?;
        print_line(&format!(
            "Porthole node is serving http://{}",
            to_connectable_address(listener.local_addr()?)
        ))?;
        serve_http(
            listener,
            porthole_engine::build_router(node.clone(), secret),
            signals.wait_for_stop(Some(node.clone())),
        )
        .await;
        Ok(())
    };
    let outcome = server_future.await;
    node.shut_down().await;
    outcome
}

fn read_listen_address(settings: &mut SettingsReader<'_>, runs_browser: bool) -> SocketAddr {
    let address = settings.parse_with("PORTHOLE_LISTEN", |raw_address| {
        let host_and_port = raw_address.trim_prefix("http://").trim_end_matches('/');
        let by_port = host_and_port
            .trim_start_matches(':')
            .parse::<u16>()
            .ok()
            .map(|port| (Ipv4Addr::LOCALHOST, port).into());
        let by_name = || host_and_port.to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
        by_port.or_else(by_name).ok_or(format!("\"{raw_address}\" is not an address such as 127.0.0.1:8931"))
    });
    let address = address.unwrap_or((Ipv4Addr::LOCALHOST, 8931).into());
    let accepts_risk = settings.read_bool("PORTHOLE_ALLOW_UNSANDBOXED").unwrap_or(false);
    if runs_browser && !is_sandbox_enabled() && !address.ip().is_loopback() && !accepts_risk {
        let message = format!(
            "other machines could reach {address}. {NO_SANDBOX_MESSAGE} Or accept the risk with --allow-unsandboxed."
        );
        settings.reject("PORTHOLE_LISTEN", message);
    }
    address
}

fn check_secret_strength(
    settings: &mut SettingsReader<'_>,
    listen_address: SocketAddr,
    name: &str,
    secret: Option<&Secret>,
) {
    if let Some(weakness) =
        secret.and_then(Secret::find_strength_error).filter(|_| !listen_address.ip().is_loopback())
    {
        settings.reject(name, weakness);
    }
}

async fn bind_listener(address: SocketAddr) -> anyhow::Result<TcpListener> {
    TcpListener::bind(address).await.with_context(|| format!("PORTHOLE_LISTEN: cannot listen on {address}"))
}

/// Replaces an unspecified IP address, to which a client cannot connect, with localhost.
fn to_connectable_address(address: SocketAddr) -> SocketAddr {
    if address.ip().is_unspecified() { (Ipv4Addr::LOCALHOST, address.port()).into() } else { address }
}

async fn start_node(node: &Node, has_lighthouse: bool) -> anyhow::Result<()> {
    eprintln!("Browser: {}", node.start().await.context("Porthole cannot read pages")?);
    warn_if_unsandboxed();
    if !has_lighthouse {
        eprintln!("Audits: off until `porthole setup` installs Lighthouse.");
    }
    Ok(())
}
