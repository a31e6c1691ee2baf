use ReadEvidence::{Allowed, Filter, GraphQlQuery, Paging, Search, SignIn};
use RequestClass::{Read, Safe, SecretLeak, Write};
use serde_json::json;

use super::*;
use crate::runs::approval::ActionIntent;

const ORIGIN: &str = "https://a.example";
const PASSWORD: &str = "s3cret";

/// `line` is a method, a path and optionally a body. The method `GO` is a navigation by GET.
fn parse_request(line: &str) -> GatedRequest {
    let mut parts = line.splitn(3, ' ');
    let (method, kind) = match parts.next().unwrap() {
        "GO" => ("GET", RequestKind::Navigation),
        "WS" => ("WS", RequestKind::SocketMessage),
        method => (method, RequestKind::Data),
    };
    let url = ORIGIN.parse::<url::Url>().unwrap().join(parts.next().unwrap()).unwrap();
    GatedRequest::new(method, url, kind, parts.next().unwrap_or_default().into(), "")
}

fn build_intent(purpose: &Value) -> ActionIntent {
    let control = json!({ "origin": ORIGIN, "formUrl": format!("{ORIGIN}/list"), "purpose": purpose });
    ActionIntent::from_activation(serde_json::from_value(control).unwrap())
}

fn classify(rules: &mut RequestClassifier, line: &str, trigger: Option<Trigger<'_>>) -> RequestClass {
    let secret = SiteSecret { name: "password".into(), value: PASSWORD.into(), origin: ORIGIN.into() };
    let secrets: Vec<_> = line.contains(PASSWORD).then_some(secret).into_iter().collect();
    rules.classify(&parse_request(line), trigger, &secrets)
}

/// Each case is the first request of a run.
#[track_caller]
fn assert_classes(purpose: &Value, link: CausalLink, cases: &[(&str, RequestClass)]) {
    let intent = build_intent(purpose);
    for (line, expected) in cases {
        let trigger = Trigger { action_id: 1, intent: &intent, link };
        assert_eq!(classify(&mut RequestClassifier::default(), line, Some(trigger)), *expected, "{line}");
    }
}

#[test]
fn words_never_release_a_request() {
    let cases = [
        "POST /vector-search/issues/1/comments content=Text",
        r#"POST /console {"query":"DELETE FROM users"}"#,
        "POST /search q=kettle&page=2",
        "POST /login user=ada&password=s3cret",
        "POST /api/csrf/token",
        r#"WS /socket {"type":"ping","delete":7}"#,
    ];
    assert_classes(&Value::Null, CausalLink::Direct, &cases.map(|line| (line, Write)));
}

#[test]
fn a_get_with_a_token_or_a_command_is_a_write() {
    assert_classes(
        &Value::Null,
        CausalLink::Direct,
        &[
            ("GO /plugins.php?plugin=a&_wpnonce=1f2e3d4c5b", Write),
            ("GO /doku.php?do=abmelden&sectok=8a7c", Write),
            ("GET /vote?id=7&csrfToken=abc", Write),
            ("GO /node/7/merken?token=Zk3x9QpL2a", Write),
            ("GET /ajax?id=7&security=1f2e3d4c5b", Write),
            ("GO /items/7/delete", Write),
            ("GO /deleteItem.php", Write),
            ("GO /?action=remove_all", Write),
            ("GO /user/logout", Write),
            ("GET /items/7?_method=DELETE", Write),
            ("GET /graphql?query=mutation{buy}", Write),
            ("GO /doku.php?do=login&sectok=", Safe),
            ("GET /videos?pageToken=CAUQAA12345", Safe),
            ("GO /authorize?response_type=code&client_id=a&nonce=1f2e3d4c5b", Safe),
            ("GO /voir?annonce=12345678", Safe),
            ("GO /?q=delete", Safe),
            ("GO /buy/houses", Safe),
            ("GO /wiki/Transfer_learning", Safe),
            ("GO /delete-a-branch-in-git", Safe),
        ],
    );
}

#[test]
fn a_token_of_the_pages_forms_is_recognized_under_any_name() {
    let mut rules = RequestClassifier {
        page_tokens: vec!["9f8e7d6c5b4a39281706".into()],
        ..RequestClassifier::default()
    };
    assert_eq!(classify(&mut rules, "GO /?thema=7&schluessel=9f8e7d6c5b4a39281706", None), Write);
    assert_eq!(classify(&mut rules, "GO /?thema=7&9f8e7d6c5b4a39281706=1", None), Write);
    assert_eq!(classify(&mut rules, "GO /?thema=7&schluessel=0123456789abcdef0123", None), Safe);
}

#[test]
fn a_token_that_the_page_reads_with_is_a_credential() {
    let (mut rules, intent) = (RequestClassifier::default(), build_intent(&Value::Null));
    let click = Some(Trigger { action_id: 1, intent: &intent, link: CausalLink::Direct });
    assert_eq!(classify(&mut rules, "GET /items?token=Zk3x9QpL2a", click), Write);
    assert_eq!(classify(&mut rules, "GET /status?token=Zk3x9QpL2a", None), Safe);
    assert_eq!(classify(&mut rules, "GET /items?token=Zk3x9QpL2a", click), Safe);
    assert_eq!(classify(&mut rules, "GET /items?action=merken&token=Zk3x9QpL2a", click), Write);
    let mut prefetch = parse_request("GET /node/7/merken?token=Ab1c2D3e4F");
    prefetch.is_prefetch = true;
    assert_eq!(rules.classify(&prefetch, None, &[]), Write);
}

#[test]
fn graphql_is_parsed() {
    assert_classes(
        &Value::Null,
        CausalLink::Direct,
        &[
            (r#"POST /g {"query":"query Q { mutationLog { id } }","variables":{}}"#, Read(GraphQlQuery)),
            (r##"POST /g [{"query":"# mutation\n{ a }"},{"query":"{ b }"}]"##, Read(GraphQlQuery)),
            ("POST /g { books { name } }", Read(GraphQlQuery)),
            (r#"WS /g {"type":"subscribe","payload":{"query":"subscription { a }"}}"#, Read(GraphQlQuery)),
            (r#"POST /g {"query":"mutation { buy }"}"#, Write),
            (r#"POST /g [{"query":"{ a }"},{"query":"query A { a } mutation B { b }"}]"#, Write),
            (r#"POST /g {"query":"{ a } DROP TABLE users"}"#, Write),
            (r#"POST /g {"query":"{\"delete\": \"users\"}"}"#, Write),
            (r#"POST /g {"query":"{ a }","title":"Mine"}"#, Write),
            (r#"POST /g?query=mutation{buy} {"query":"{ a }"}"#, Write),
            (r#"POST /g {"extensions":{"persistedQuery":{}}}"#, Write),
            (r#"PUT /g {"query":"{ a }"}"#, Write),
            ("POST /g []", Write),
        ],
    );
}

#[test]
fn a_search_box_releases_only_what_carries_its_text() {
    assert_classes(
        &json!({ "kind": "search_box", "searchTexts": ["Grüner Tee"] }),
        CausalLink::Direct,
        &[
            ("POST /x wort=gr%C3%BCner+tee", Read(Search)),
            (r#"POST /x {"requests":[{"params":"query=Gr%C3%BCner%20Tee&page=0"}]}"#, Read(Search)),
            (r#"WS /live {"event":"suche","value":"Grüner Tee"}"#, Read(Search)),
            ("POST /labels id=7", Write),
            ("PUT /x wort=Grüner+Tee", Write),
            ("POST /x wort=Grüner+Tee&_method=PUT", Write),
            ("POST /history/save wort=Grüner+Tee", Write),
            ("POST /x wort=Grüner+Tee&action=delete", Write),
            (r#"POST /g {"query":"mutation { tag(name: \"Grüner Tee\") }"}"#, Write),
        ],
    );
}

#[test]
fn a_read_control_releases_only_what_provably_follows_from_it() {
    for (kind, evidence) in [("search_form", Search), ("filter", Filter), ("paging", Paging)] {
        let purpose = json!({ "kind": kind });
        let direct_requests =
            [("POST /x seite=2", Read(evidence)), ("GO /list?_wpnonce=1f2e", Read(evidence))];
        assert_classes(&purpose, CausalLink::Direct, &direct_requests);
        assert_classes(&purpose, CausalLink::Direct, &[("GO /other?_wpnonce=1f2e", Write)]);
        assert_classes(&purpose, CausalLink::Concurrent, &[("POST /x seite=2", Write)]);
        assert_classes(&purpose, CausalLink::PageLoad, &[("POST /x seite=2", Write)]);
    }
    let cases = [("GO /list?s=a&_wpnonce=1f2e", Read(Filter)), ("POST /list s=a", Write)];
    assert_classes(&json!({ "kind": "list_form" }), CausalLink::Direct, &cases);
}

#[test]
fn a_search_may_be_repeated_with_other_numbers() {
    let (mut rules, intent) = (
        RequestClassifier::default(),
        build_intent(&json!({ "kind": "search_box", "searchTexts": ["tee"] })),
    );
    let typing = Some(Trigger { action_id: 1, intent: &intent, link: CausalLink::Direct });
    assert_eq!(classify(&mut rules, "POST /rpc art=suche&wort=tee&ab=0", typing), Read(Search));
    for (line, expected) in [
        ("POST /rpc art=suche&wort=tee&ab=20", Read(Paging)),
        ("POST /rpc art=merken&wort=tee&ab=20", Write),
        ("POST /rpc art=suche&wort=tee&ab=20&merken=7", Write),
        ("POST /other art=suche&wort=tee&ab=20", Write),
    ] {
        assert_eq!(classify(&mut rules, line, None), expected, "{line}");
    }
}

#[test]
fn a_password_goes_only_to_a_sign_in() {
    let sign_in = json!({ "kind": "sign_in", "signature": "u p", "isSubmission": true });
    assert_classes(
        &sign_in,
        CausalLink::Direct,
        &[
            ("POST /doku.php do=login&u=ada&p=s3cret", Read(SignIn)),
            (r#"POST /g {"query":"mutation { login(password: \"s3cret\") }"}"#, Read(SignIn)),
            ("POST /register u=ada&p=s3cret", Write),
            ("POST //b.example/ u=ada&p=s3cret", SecretLeak),
            ("GET //b.example/?p=s3cret", SecretLeak),
        ],
    );
    let (mut rules, sign_in) = (RequestClassifier::default(), build_intent(&sign_in));
    let confirmation = build_intent(&json!({ "kind": "sign_in", "signature": "kennwort" }));
    for (action_id, intent, line, expected) in [
        (1, &sign_in, "POST /a u=ada&p=s3cret", Read(SignIn)),
        (1, &sign_in, "POST /gelesen alle=1", Write),
        (2, &confirmation, "POST /konto/entfernen kennwort=s3cret", Write),
        (3, &sign_in, "POST /konto/adresse u=neu&p=s3cret", Write),
        (4, &sign_in, "POST /a u=ada&p=s3cret", Read(SignIn)),
    ] {
        assert_eq!(
            classify(&mut rules, line, Some(Trigger { action_id, intent, link: CausalLink::Direct })),
            expected,
            "{line}"
        );
    }
    let trigger = Some(Trigger { action_id: 1, intent: &confirmation, link: CausalLink::Direct });
    assert_eq!(
        classify(
            &mut RequestClassifier::new(Vec::new(), true),
            "POST /konto/entfernen kennwort=s3cret",
            trigger
        ),
        Write
    );
}

#[test]
fn the_operators_patterns_release_anything_but_a_secret() {
    let patterns =
        ["POST a.example/ajax?action=heartbeat", "* b.example/*"].map(|pattern| pattern.parse().unwrap());
    let mut rules = RequestClassifier::new(patterns.into(), false);
    for (line, expected) in [
        ("POST /ajax action=heartbeat&interval=60", Read(Allowed)),
        ("POST /ajax action=inline-save", Write),
        ("POST /ajax action=heartbeat&_method=DELETE", Write),
        ("POST //b.example/ p=s3cret", SecretLeak),
    ] {
        assert_eq!(classify(&mut rules, line, None), expected, "{line}");
    }
}
