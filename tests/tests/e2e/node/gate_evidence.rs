//! Tests which controls the approval gate classifies as read-only. The fixture pages are in German, so that their URLs
//! and field names contain no English search keywords.

use porthole_tests::{
    fixtures::mock_site::MockSite,
    harness::{hosts::HostKind, mcp_client::McpClient},
};
use serde_json::json;

use crate::{
    TestContext,
    node::{
        browse_steps::BrowseSession,
        browse_tasks::{ShopFixture, connect_full_endpoint},
    },
};

crate::scenarios!(
    shared(BINARY): [
        search_filter_and_pagination_controls_need_no_approval,
        write_controls_resembling_read_controls_need_approval,
    ],
    own(BINARY): [only_sign_in_form_sends_password_without_approval],
);

const POST_SCRIPT: &str = "<script>const post = (body) => fetch('/ziel', { method: 'POST', body })</script>";
/// A GET form with a nonce that is shared by search, filter and bulk-action controls.
const LIST_FORM_HTML: &str = "<form action=/ziel/edit.php><input type=hidden name=_wpnonce value=1f2e3d4c5b><input type=search name=s><input type=submit value=Suchen>\
    <select name=tat aria-label=Aktion><option>Keine<option>Papierkorb</select><input type=submit value=Anwenden>\
    <select name=art aria-label=Art><option>Alle<option>Karten</select><input type=submit value=Auswählen><input type=submit name=alles value=Leeren>\
    <table><tr><td><input type=checkbox name=nr value=7 aria-label=Zeile><textarea hidden></textarea></table></form>";
const AUTOFILL_CREDENTIALS_PLAN: &str = "autofill textbox = username | autofill password = password";

/// Executes the steps of `plan`, each in the format `action control = value`. Asserts that no step before the last
/// needs approval.
pub(crate) async fn run_plan(session: &mut BrowseSession<'_>, plan: &str) {
    for step in plan.split(" | ") {
        session.last_reply.assert_excludes("needs_confirmation");
        let (action, rest) = step.split_once(' ').unwrap();
        let (control, value) = rest.split_once(" = ").unwrap_or((rest, ""));
        let argument_name = match action {
            "autofill" => "vault",
            "press" => "key",
            _ => "value",
        };
        session
            .perform_action(action, control, json!({ argument_name: value }))
            .await
            .assert_text_contains("sessionId");
    }
}

fn count_target_requests(site: &MockSite, target_path: &str) -> usize {
    site.get_request_count(target_path) + site.get_request_count(&format!("{target_path}/edit.php"))
}

#[track_caller]
fn assert_outcome(
    session: &BrowseSession<'_>,
    has_new_request: bool,
    is_sent: bool,
    (html, plan): (&str, &str),
) {
    let outcome = (has_new_request, session.last_reply.text.contains("needs_confirmation"));
    assert_eq!(outcome, (is_sent, !is_sent), "{plan}\n{html}\n{}", session.last_reply.text);
}

/// Runs each of `cases`, a page's HTML and a plan that ends in a request under `/ziel`. Asserts that the request is
/// sent if `is_sent`, and needs approval otherwise. All cases share one session.
async fn assert_outcomes(client: &McpClient, site: &MockSite, is_sent: bool, cases: &[(&str, &str)]) {
    site.serve_page("/ziel*", "Angekommen");
    let mut session = BrowseSession::open(client, &site.serve_page("/", "Start")).await;
    for (index, &(html, plan)) in cases.iter().enumerate() {
        // The gate sends a request that repeats an earlier search of the session, so each case needs its own endpoint.
        let target_path = format!("/ziel{index}");
        let url = site.serve_page("/", format!("{POST_SCRIPT}{html}").replace("/ziel", &target_path));
        session.call_tool("browse_act", json!({ "action": "open", "value": url })).await;
        run_plan(&mut session, plan).await;
        assert_outcome(&session, count_target_requests(site, &target_path) > 0, is_sent, (html, plan));
    }
    session.close().await;
}

/// Like `assert_outcomes`, but with one session for each case, because the gate keeps a session's sign-in state.
async fn assert_sign_in_outcomes(client: &McpClient, site: &MockSite, is_sent: bool, cases: &[(&str, &str)]) {
    site.serve_page("/ziel*", "Angekommen");
    for &(html, plan) in cases {
        let count_before = count_target_requests(site, "/ziel");
        let mut session =
            BrowseSession::open(client, &site.serve_page("/", format!("{POST_SCRIPT}{html}"))).await;
        run_plan(&mut session, plan).await;
        assert_outcome(&session, count_target_requests(site, "/ziel") > count_before, is_sent, (html, plan));
        session.close().await;
    }
}

async fn search_filter_and_pagination_controls_need_no_approval(
    TestContext { host, site, .. }: TestContext<'_>,
) {
    let cases = [
        (
            "<form method=post action=/ziel><input type=search name=wort><button>Los</button></form>",
            "fill searchbox = Tee | click button",
        ),
        (
            "<form method=post action=/ziel role=search><input name=wort></form>",
            "fill textbox = Tee | press textbox = Enter",
        ),
        (
            "<form method=post action=/ziel role=search><input name=wort><input type=image alt=Los><button>Merken</button></form>",
            "fill textbox = Tee | click button Los",
        ),
        ("<input type=search oninput=\"setTimeout(() => post(this.value), 200)\">", "fill searchbox = Tee"),
        (
            "<search><select onchange=post(this.value)><option>Alle<option>Tee</select></search>",
            "select combobox = Tee",
        ),
        (
            "<input type=search oninput=\"const id = setInterval(() => (post(this.value), clearInterval(id)), 200)\"><script>var URL = 1, Request = 1</script>",
            "fill searchbox = Tee",
        ),
        (
            "<a rel=next href=?seite=2 onclick=\"history.pushState(0, '', this.href); post(2); return false\">Weiter</a>",
            "click link",
        ),
        (
            "<form method=post><input type=hidden name=id value=65f1a2b3c4d5e6f7a8b9c0d1></form><a href=/ziel?id=65f1a2b3c4d5e6f7a8b9c0d1>Zeigen</a>",
            "click link",
        ),
        ("<input aria-autocomplete=list oninput=post(this.value)>", "fill textbox = Tee"),
        ("<table><tr><th aria-sort=none><button onclick=post()>Preis</button></table>", "click button"),
        ("<p><b>1</b> <button onclick=post(2)>2</button> <button>3</button></p>", "click button 2"),
        (
            "<nav><a href=# aria-current=page>1</a> <a href=#>2</a> <a href=# onclick=post(2)>Weiter</a></nav>",
            "click link Weiter",
        ),
        (LIST_FORM_HTML, "fill searchbox = Tee | press searchbox = Enter"),
        (LIST_FORM_HTML, "select combobox Art = Karten | click button Auswählen"),
    ];
    assert_outcomes(&connect_full_endpoint(host).await, site, true, &cases).await;
}

async fn write_controls_resembling_read_controls_need_approval(
    TestContext { host, site, .. }: TestContext<'_>,
) {
    let cases = [
        (
            "<form method=post action=/ziel?search=1><input name=q><button>Search</button></form>",
            "fill textbox = Tee | click button",
        ),
        ("<a href=/ziel?tat=an&_wpnonce=1f2e3d4c5b>Aktivieren</a>", "click link"),
        (
            "<form method=post><input type=hidden name=k value=9f8e7d6c5b4a39281706></form><a href=/ziel?k=9f8e7d6c5b4a39281706>Abmelden</a>",
            "click link",
        ),
        (
            "<form method=post action=/ziel role=search><input name=wort><button>Los</button><button name=merken>Merken</button></form>",
            "fill textbox = Tee | click button Merken",
        ),
        (
            "<form method=post action=/ziel><input name=titel><input type=search name=wort><button>Sichern</button></form>",
            "fill searchbox = Tee | press searchbox = Enter",
        ),
        (
            "<input type=search role=combobox onkeydown=\"event.key === 'Enter' && post(this.value)\">",
            "fill combobox = Tee | press combobox = Enter",
        ),
        ("<p><button>1</button> <button onclick=post(2)>2</button> <button>3</button></p>", "click button 2"),
        ("<p><b>1</b> <a href=#>2</a> <button onclick=post()>Leeren</button></p>", "click button"),
        (
            "<select onchange=post(this.value)><option>Offen<option>Erledigt</select>",
            "select combobox = Erledigt",
        ),
        (
            "<form method=post action=/ziel><input type=search><input type=checkbox name=recht><button>Sichern</button></form>",
            "fill searchbox = Tee | check checkbox | click button",
        ),
        (
            "<input onchange=post(this.value)><p><b>1</b> <button>2</button></p>",
            "fill textbox = Notiz | click button",
        ),
        (
            "<nav><a href=#>Eingang <b>1</b></a> <a href=#>Aufgaben <b>2</b></a> <button onclick=post()>Gelesen</button></nav>",
            "click button",
        ),
        (LIST_FORM_HTML, "click button Leeren"),
        (LIST_FORM_HTML, "check checkbox | select combobox Aktion = Papierkorb | click button Anwenden"),
        (LIST_FORM_HTML, "check checkbox | select combobox Aktion = Papierkorb | press searchbox = Enter"),
    ];
    assert_outcomes(&connect_full_endpoint(host).await, site, false, &cases).await;
}

async fn only_sign_in_form_sends_password_without_approval(kind: HostKind) {
    let ShopFixture { host, client, site, .. } = ShopFixture::start(kind, &[]).await;
    let build_form = |fields: &str| {
        format!("<form method=post action=/ziel><input name=u><input name=p type=password>{fields}</form>")
    };
    let (sign_in_html, submit_plan) = (
        build_form("<button>Anmelden</button><button name=neu>Beitreten</button>"),
        format!("{AUTOFILL_CREDENTIALS_PLAN} | click button"),
    );
    let formless_html = "<div><input id=u><input id=p type=password><button onclick=\"post(u.value + p.value)\">Anmelden</button></div>";
    site.serve_page("/weiter", "<form method=post action=/ziel><input name=p type=password></form>");
    let two_step_html =
        "<form method=post action=/weiter><input name=u autocomplete=username><button>Weiter</button></form>";
    let shadow_dom_html = "<script>const values = []</script><form>\
        <div><template shadowrootmode=open><input oninput='values[0] = this.value'></template></div>\
        <div><template shadowrootmode=open><input type=password oninput='values[1] = this.value'></template></div>\
        <div><template shadowrootmode=open><button onclick=post(values)><slot></slot></button></template>Anmelden</div></form>";
    let sent_cases = [
        (shadow_dom_html, &*submit_plan),
        (&*sign_in_html, &*submit_plan),
        (formless_html, &submit_plan),
        (
            two_step_html,
            "autofill textbox = username | click button | autofill password = password | press password = Enter",
        ),
    ];
    assert_sign_in_outcomes(&client, &site, true, &sent_cases).await;
    let held_cases = [
        (
            &*build_form(
                "<button type=button onclick=post(u.value)>Vergessen?</button><button>Anmelden</button>",
            ),
            &*submit_plan,
        ),
        (
            &build_form("<input name=firma oninput='this.defaultValue = this.value'><button>Los</button>"),
            &format!("fill textbox firma = Atlas | {submit_plan}"),
        ),
        (&*sign_in_html, &*format!("{submit_plan} Beitreten")),
        (&sign_in_html, "autofill textbox = username | fill password = guessed | click button"),
        (&build_form("<input name=q type=password><button>Ändern</button>"), &submit_plan),
        (&build_form("<textarea name=text></textarea><button>Ab</button>"), &submit_plan),
    ];
    assert_sign_in_outcomes(&client, &site, false, &held_cases).await;

    site.serve_page("/ziel", "<form method=post action=/konto><input name=kennwort type=password><button>Konto auflösen</button></form>");
    let mut session = BrowseSession::open(&client, &site.serve_page("/", sign_in_html)).await;
    run_plan(&mut session, &format!("{submit_plan} | autofill password = password | click button")).await;
    session
        .last_reply
        .assert_text_contains("needs_confirmation")
        .assert_contains_in_order(&["/konto with kennwort=[secret:password]"]);
    assert_eq!(site.get_request_count("/konto"), 0);
    host.stop().await;
}
