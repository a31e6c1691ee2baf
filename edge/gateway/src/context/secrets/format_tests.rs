//! Pins the contexts under which secrets and site sessions are sealed.

use super::*;

const ORIGIN: &str = "https://example.com";

#[test]
fn sealing_contexts_are_stable() {
    let account = AccountId::owner();
    let site_secrets =
        [SiteSecret { name: "password".to_owned(), value: "secret".to_owned(), origin: ORIGIN.to_owned() }];
    assert_eq!(
        build_secret_context(&account, ORIGIN, "password"),
        "secret owner https://example.com password"
    );
    assert_eq!(
        build_session_context(&account, ORIGIN, &site_secrets),
        "secret owner https://example.com (session) Xgo9I0ScCf7CK3RBu_3yAYnSXIBz-iXZzWRmJ174qTk"
    );
}

#[cfg(feature = "sqlite")]
#[tokio::test]
async fn a_malformed_session_is_an_error_and_an_undecryptable_one_is_absent() {
    let caller = crate::server::format_tests::server::TestServer::new().caller;
    let load_session = async |context: &str| {
        let sealed = caller.state.settings.keyring.seal(context, r#"{"cookies":"private"}"#);
        caller
            .run_command(SaveSiteSession { origin: ORIGIN.to_owned(), sealed_session: sealed })
            .await
            .unwrap();
        SecretStore::new(&caller).load_site_session(ORIGIN, &[]).await.map(|session| session.is_some())
    };
    let error = load_session(&build_session_context(&caller.account, ORIGIN, &[])).await.unwrap_err();
    assert!(!error.to_string().contains("private"), "{error}");
    assert!(!load_session("another context").await.unwrap());
}
