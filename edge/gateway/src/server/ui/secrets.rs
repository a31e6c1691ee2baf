//! Pages for an account's vault: the secrets that browsing may type, per origin. A saved value is never displayed.

use http::StatusCode;
use maud::{Markup, html};

use super::{
    extractors::SignedInContext,
    layout::{
        PageError, PageLayout, PageResult, render_action_button, render_hidden_input, render_page,
        render_replace_checkbox,
    },
    redirect::redirect_to,
};
use crate::{
    auth::{Keyring, random},
    context::{
        secrets::{SIGN_IN_LINK_PATH, SecretStore},
        settings::parse_site_secret,
    },
    server::extract::FormFields,
    store::{
        SaveOutcome,
        browsing::{DeleteSecret, FindLoginRequest, MAX_SECRETS, SealedSecret},
    },
};

pub(super) fn render_section(secrets: &[SealedSecret], keyring: &Keyring) -> Markup {
    html! {
        section.card {
            h2 { "Secrets for browsing" }
            p.soft { "Each is typed only on its own site. An assistant sees its name, never its value." }
            @for SealedSecret { origin, name, value } in secrets {
                @let key = format!("{origin} {name}");
                .row {
                    div {
                        strong { (name) }
                        @if !keyring.has_key_for(value) { span.danger { " (sealed under another master key: save it again)" } }
                        small { (origin) }
                    }
                    (render_action_button("/dashboard/secrets/delete", ("key", &key), "Delete", &key))
                }
            }
            form.row method="post" action="/dashboard/secrets" {
                label { "Site" input name="site" required placeholder="https://shop.example.com" autocapitalize="off"; }
                label { "Name" input name="name" required placeholder="password" autocapitalize="off"; }
                label { "Value" input type="password" name="value" required autocomplete="off"; }
                (render_replace_checkbox())
                button.primary { "Save secret" }
            }
        }
    }
}

async fn store_secrets(
    context: &SignedInContext,
    site: &str,
    named_values: &[(&str, &str)],
    link: Option<&str>,
    allow_replace: bool,
) -> PageResult {
    let site_secrets = named_values
        .iter()
        .map(|(name, value)| parse_site_secret(name, value, site))
        .collect::<Result<_, _>>();
    let site_secrets = site_secrets
        .map_err(|error| PageError::bad_request(format!("Nothing was saved. A secret {error}.")))?;
    match SecretStore::new(&context.create_caller(&context.account))
        .save_secrets(site_secrets, link, allow_replace)
        .await?
    {
        SaveOutcome::Saved => Ok(redirect_to("/dashboard")),
        SaveOutcome::NameConflict => Err(PageError::new(
            StatusCode::CONFLICT,
            "Nothing was saved: that site has a secret of that name. Choose another name, or tick Replace.",
        )),
        SaveOutcome::Rejected => Err(PageError::bad_request(format!(
            "Nothing was saved: the vault has room for only {MAX_SECRETS} secrets, or the link has been used."
        ))),
    }
}

pub(super) async fn save_secret(context: SignedInContext, fields: FormFields) -> PageResult {
    store_secrets(
        &context,
        fields.get_trimmed("site"),
        &[(fields.get_trimmed("name"), fields.get("value").unwrap_or_default())],
        None,
        fields.get("replace").is_some(),
    )
    .await
}

pub(super) async fn delete_secret(
    SignedInContext { state, account, .. }: SignedInContext,
    fields: FormFields,
) -> PageResult {
    state.stores.run_on_account(&account, DeleteSecret { key: fields.get_trimmed("key").to_owned() }).await?;
    Ok(redirect_to("/dashboard"))
}

async fn find_login_request_origin(
    SignedInContext { state, account, .. }: &SignedInContext,
    link: &str,
) -> Result<String, PageError> {
    let origin =
        state.stores.run_on_account(account, FindLoginRequest { hash: random::hash_secret(link) }).await?;
    origin.ok_or_else(|| {
        PageError::bad_request("This link has expired, has been used, or is another account's.")
    })
}

pub(super) async fn show_login_request(context: SignedInContext, fields: FormFields) -> PageResult {
    let site = find_login_request_origin(&context, fields.get_trimmed("link")).await?;
    let page_body = html! {
        h1 { "A sign-in for " (site) }
        p { "Your assistant needs it to go on. Porthole types it only on that site, and no model sees it. Check the address first. It replaces any user name and password saved for that site." }
        form method="post" action=(SIGN_IN_LINK_PATH) {
            (render_hidden_input("link", fields.get_trimmed("link")))
            label { "User name or email" input name="username" required autocomplete="off" autocapitalize="off"; }
            label { "Password" input type="password" name="password" required autocomplete="off"; }
            button.primary { "Save" }
        }
    };
    Ok(render_page("Save a sign-in", PageLayout::Narrow, &page_body))
}

pub(super) async fn submit_login_request(context: SignedInContext, fields: FormFields) -> PageResult {
    let (link, named_values) = (
        fields.get_trimmed("link"),
        [
            ("username", fields.get_trimmed("username")),
            ("password", fields.get("password").unwrap_or_default()),
        ],
    );
    store_secrets(
        &context,
        &find_login_request_origin(&context, link).await?,
        &named_values,
        Some(link),
        true,
    )
    .await
}
