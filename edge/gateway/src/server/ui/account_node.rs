//! Attaches and detaches an account's browser node.

use porthole_wire::{AccountNodeError, JobError, Secret, parse_origin};

use super::{
    account_forms::MAX_SECRET_CHARS,
    dashboard,
    extractors::SignedInContext,
    layout::{PageResult, render_alert},
    redirect::redirect_to,
};
use crate::{runtimes::RuntimeManager, server::extract::FormFields, store::account::node::FindAccountNode};

pub(super) async fn attach_node(context: SignedInContext, fields: FormFields) -> PageResult {
    let SignedInContext { state, account, .. } = &context;
    let is_attached = state.stores.run_on_account(account, FindAccountNode {}).await?.is_some();
    let validation = async {
        // Only a page rendered before the attachment has this form.
        if is_attached {
            return Err("This account already has a node. Detach that one first.".to_owned());
        }
        let url = parse_origin(fields.get_trimmed("url"))
            .map_err(|error| format!("The node URL is not valid: {error}"))?;
        let secret = fields
            .get_trimmed("secret")
            .parse::<Secret>()
            .ok()
            .filter(|secret| secret.expose().len() <= MAX_SECRET_CHARS);
        let secret = secret.ok_or("The secret is the node's PORTHOLE_NODE_SECRET, which has no spaces.")?;
        let backends = state.gateway.backends.with_host_access(state.can_use_allowed_hosts(account));
        let health_check =
            async { backends.connect_account_node(url.clone(), secret.clone())?.check_health().await };
        health_check.await.map(|()| (url, secret)).map_err(|error| match error {
            JobError::OwnNode(AccountNodeError::Forbidden) => {
                "The node needs a public https address.".to_owned()
            }
            JobError::OwnNode(node_error) => format!("The node {node_error}."),
            _ => "The node is busy or shutting down.".to_owned(),
        })
    };
    match validation.await {
        Ok(node) => replace_node(&context, Some(node)).await,
        Err(message) => {
            let mut page = dashboard::render_dashboard(
                &context,
                &render_alert(Some(&format!("Nothing was attached. {message}"))),
            )
            .await?;
            *page.status_mut() = http::StatusCode::BAD_REQUEST;
            Ok(page)
        }
    }
}

pub(super) async fn detach_node(context: SignedInContext) -> PageResult {
    replace_node(&context, None).await
}

/// Stops all runs first, because they would otherwise keep sending requests from the previous node.
async fn replace_node(context: &SignedInContext, node: Option<(url::Url, Secret)>) -> PageResult {
    let SignedInContext { state, account, .. } = context;
    RuntimeManager::from_caller(&context.create_caller(account)).stop_all().await?;
    state.account_nodes.set_node(&state.stores, account, node).await?;
    Ok(redirect_to("/dashboard"))
}
