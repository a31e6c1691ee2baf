//! `sample_result.json` is Lighthouse 13.9's result for the Tabler dashboard, reduced to a few checks and rows.

use std::time::Duration;

use porthole_wire::{
    Audit, AuditReport, Category, CheckStatus, Device, Finding, JobError, JobOwner, Metric, UntrustedText,
    limits::CAPTURE_TTL,
};
use proptest::prelude::*;
use serde_json::{Value, json};

use super::{cache::RunCache, result::LighthouseResult, run::AuditRun};
use crate::read::CaptureOwner;

fn build_audit(find_query: Option<&str>) -> Audit {
    Audit {
        url: "a.example".parse().unwrap(),
        categories: None,
        device: Device::Mobile,
        find_query: find_query.map(str::to_owned),
        fingerprint: None,
    }
}

fn read_sample() -> Value {
    serde_json::from_str(include_str!("sample_result.json")).unwrap()
}

fn parse_run(result: Value) -> Result<AuditRun, JobError> {
    serde_json::from_value::<LighthouseResult>(result).unwrap().into_run(&build_audit(None))
}

fn build_report(result: Value, find_query: Option<&str>) -> AuditReport {
    parse_run(result).unwrap().build_report(&build_audit(find_query))
}

fn join_lines(finding: &Finding) -> String {
    finding.detail_lines.iter().map(UntrustedText::as_untrusted_str).collect::<Vec<_>>().join("\n")
}

fn get_finding_text(report: &AuditReport, id: &str) -> String {
    join_lines(report.findings.iter().find(|finding| finding.id.as_untrusted_str() == id).expect(id))
}

fn get_diagnosis(report: &AuditReport, metric: Metric) -> Option<&Finding> {
    report.findings.iter().find(|finding| finding.poor_metrics.contains(&metric))
}

fn build_result_with_details(details: &Value) -> Value {
    json!({
        "finalDisplayedUrl": "http://a.example/",
        "categories": { "seo": { "score": 0, "auditRefs": [{ "id": "new-check", "weight": 1 }] } },
        "audits": { "new-check": { "title": "New", "score": 0, "details": details } },
    })
}

fn format_details(details: &Value) -> String {
    get_finding_text(&build_report(build_result_with_details(details), Some("new-check")), "new-check")
}

#[test]
fn each_poor_metric_has_a_finding_with_its_values() {
    let report = build_report(read_sample(), None);
    for (metric, expected_text) in [
        (Metric::FirstContentfulPaint, "Duration:\n- /assets/css/dashboard.css | 396 KiB | 3011 ms"),
        (Metric::SpeedIndex, "/assets/css/dashboard.css"),
        (Metric::LargestContentfulPaint, "- Element render delay | 1279 ms\nElement:\n- div.bottombar > "),
        (Metric::TotalBlockingTime, "- /assets/js/require.min.js | 9621 ms | 381 ms"),
    ] {
        let text = join_lines(get_diagnosis(&report, metric).unwrap());
        assert!(text.contains(expected_text), "{metric}: {text}");
    }
    assert_eq!(get_diagnosis(&report, Metric::CumulativeLayoutShift), None);
    let text = get_finding_text(&report, "color-contrast");
    assert!(
        text.contains("contrast of 2.62 (foreground color: #9aa0ac, background color: #ffffff"),
        "{text}"
    );
    assert!(text.contains("<div class=\"text-muted mb-4\">"), "{text}");
}

#[test]
fn poor_metric_without_a_diagnosis_lists_the_largest_downloads() {
    let mut result = read_sample();
    result["audits"]["lcp-breakdown-insight"] = json!({ "scoreDisplayMode": "notApplicable" });
    let report = build_report(result, None);
    let finding = get_diagnosis(&report, Metric::LargestContentfulPaint).unwrap();
    assert_eq!(finding.id.as_untrusted_str(), "total-byte-weight");
}

#[test]
fn error_status_has_priority_over_refused_connections() {
    let mut result = read_sample();
    result["audits"]["errors-in-console"]["details"]["items"].as_array_mut().unwrap().push(json!({
        "description": "Failed to load resource: the server responded with a status of 404 (Not Found)",
        "sourceLocation": { "type": "source-location", "url": "http://a.example/a.js", "line": 0, "column": 0 },
    }));
    let text = get_finding_text(&build_report(result, None), "errors-in-console");
    assert!(
        text.contains("- /a.js | Failed to load resource: the server responded with a status of 404"),
        "{text}"
    );
    assert!(!text.contains("SOCKS"), "{text}");
}

#[test]
fn find_returns_the_best_check_first() {
    let run = parse_run(read_sample()).unwrap();
    for (query, expected_id, expected_status) in [
        ("LCP", "lcp-breakdown-insight", CheckStatus::Informative),
        ("total blocking time", "long-tasks", CheckStatus::Informative),
        ("colour contrast", "color-contrast", CheckStatus::Failed),
        ("failed requests", "errors-in-console", CheckStatus::Failed),
        (" `Image-Alt` ", "image-alt", CheckStatus::Passed),
    ] {
        let finding = &run.build_report(&build_audit(Some(query))).findings[0];
        assert_eq!(
            (finding.id.as_untrusted_str(), finding.status),
            (expected_id, expected_status),
            "{query}"
        );
    }
    assert_eq!(run.build_report(&build_audit(Some("zebra"))).findings, []);
    let text = get_finding_text(&run.build_report(&build_audit(Some("datatables.min.js"))), "long-tasks");
    assert!(text.contains("datatables.min.js | 7902 ms") && !text.contains("require.min.js"), "{text}");
}

#[test]
fn find_reaches_a_row_past_the_size_limit() {
    let mut items: Vec<_> = (0..400).map(|index| json!({ "text": format!("{index:060}") })).collect();
    items.push(json!({ "text": "footer" }));
    let details = json!({ "type": "table", "headings": [{ "key": "text" }], "items": items });
    let text = format_details(&details);
    assert!(text.len() < 9_000 && text.ends_with(" more)") && !text.contains("footer"));
    let report = build_report(build_result_with_details(&details), Some("new-check footer"));
    assert!(get_finding_text(&report, "new-check").contains("- footer"));
}

#[test]
fn details_are_formatted_by_their_declared_types() {
    let node = json!({ "type": "node", "selector": "body > p", "nodeLabel": "A\nB", "snippet": "<p>" });
    let cause =
        json!({ "extra": { "type": "url", "value": "http://a.example/a.woff" }, "cause": "Web font" });
    let details = json!({ "type": "list", "items": [
        { "type": "table", "headings": [
            { "key": "node", "valueType": "node", "subItemsHeading": { "key": "extra" } },
            { "key": "score", "valueType": "numeric", "label": "Score", "subItemsHeading": { "key": "cause" } },
        ], "items": [{ "node": node, "score": 0.123_45, "subItems": { "type": "subitems", "items": [cause] } }] },
        { "type": "checklist", "items": { "a": { "label": "Compressed", "value": false } } },
        { "type": "list-section", "title": "Chains", "value": { "type": "network-tree", "chains": {
            "1": { "url": "http://a.example/", "navStartToEndTime": 5, "transferSize": 10, "children": {
                "2": { "url": "http://a.example.org/b", "navStartToEndTime": 9, "transferSize": 2048 },
            } },
        } } },
        { "type": "source-location", "url": "http://a.example/a.js", "line": 0, "column": 9,
          "original": { "file": "a.ts", "line": 4, "column": 0 } },
        { "type": "debugdata", "items": [{ "numTasks": 100 }] },
        { "type": "screenshot", "data": "data:image/jpeg;base64,AAAA" },
    ] });
    let expected_lines = [
        "Element | Score:",
        "- body > p \"A B\" <p> | 0.123",
        "  - /a.woff | Web font",
        "- Failed: Compressed",
        "Chains: URL | End Time | Transfer Size | Requested By:",
        "- http://a.example.org/b | 9 ms | 2 KiB | /",
        "- / | 5 ms | 10 B",
        "- /a.js:1:10 (a.ts:5:1)",
        "- numTasks: 100",
    ];
    assert_eq!(format_details(&details), expected_lines.join("\n"));
}

#[test]
fn check_of_two_categories_is_reported_once_in_either() {
    let category = json!({ "score": 0, "auditRefs": [{ "id": "image-alt", "weight": 1 }] });
    let result = json!({
        "categories": { "accessibility": category, "seo": category },
        "audits": { "image-alt": { "title": "Images lack alt", "score": 0 } },
    });
    let run = parse_run(result).unwrap();
    for (categories, expected_category) in
        [(None, Category::Accessibility), (Some(vec![Category::Seo]), Category::Seo)]
    {
        let report = run.build_report(&Audit { categories, ..build_audit(Some("image-alt")) });
        assert_eq!(
            report.findings.iter().map(|finding| finding.category).collect::<Vec<_>>(),
            [expected_category]
        );
    }
}

#[test]
fn null_score_is_not_reported_as_zero() {
    let result = json!({
        "categories": {
            "performance": { "score": null, "auditRefs": [{ "id": "largest-contentful-paint", "weight": 25, "group": "metrics" }] },
            "seo": { "score": 0.58 },
        },
        "audits": {
            "largest-contentful-paint": { "title": "Largest Contentful Paint", "score": null, "errorMessage": "NO_LCP" },
            "speed-index": { "score": 1, "displayValue": "1.2 s" },
        },
    });
    let report = build_report(result, None);
    assert_eq!(
        [report.scores[0], report.scores[3]],
        [(Category::Performance, None), (Category::Seo, Some(58))]
    );
    assert_eq!(report.metrics[1], (Metric::LargestContentfulPaint, None));
    assert_eq!(report.metrics[4], (Metric::SpeedIndex, Some("1.2 s".to_owned())));
    let warning = report.warnings[0].as_untrusted_str();
    assert!(warning.contains("\"Largest Contentful Paint\" could not be measured: NO_LCP"));
}

#[test]
fn runtime_error_returns_no_scores() {
    let get_error = |code| {
        parse_run(json!({ "runtimeError": { "code": code }, "categories": { "seo": { "score": 0 } } })).err()
    };
    assert_eq!(get_error("PROTOCOL_TIMEOUT"), Some(JobError::Unresponsive));
    assert_eq!(get_error("NO_NAVSTART"), Some(JobError::Lighthouse("NO_NAVSTART".to_owned())));
}

#[tokio::test(start_paused = true)]
async fn stored_run_serves_only_its_owner_with_its_fingerprint() {
    let (cache, run) = (RunCache::default(), parse_run(read_sample()).unwrap());
    let follow_up = Audit { fingerprint: Some(run.overview.fingerprint), ..build_audit(Some("contrast")) };
    let owner = CaptureOwner { job_owner: JobOwner::OPERATOR, host_allowlist: None };
    cache.store_run(build_audit(None), &owner, run);
    let subset = Audit { categories: Some(vec![Category::Accessibility]), ..follow_up.clone() };
    assert!(
        get_finding_text(&cache.find_report(&subset, &owner).unwrap(), "color-contrast").contains("#5eba00")
    );
    let job_owner = JobOwner { account: Some("other".to_owned()), ..JobOwner::OPERATOR };
    assert_eq!(cache.find_report(&follow_up, &CaptureOwner { job_owner, host_allowlist: None }), None);
    for audit in [
        Audit { fingerprint: None, ..follow_up.clone() },
        Audit { fingerprint: Some(1), ..follow_up.clone() },
        Audit { device: Device::Desktop, ..follow_up.clone() },
        Audit { url: "b.example".parse().unwrap(), ..follow_up.clone() },
    ] {
        assert_eq!(cache.find_report(&audit, &owner), None, "{audit:?}");
    }
    tokio::time::sleep(CAPTURE_TTL + Duration::from_secs(1)).await;
    assert_eq!(cache.find_report(&follow_up, &owner), None);
}

/// Generates tables whose cells are arbitrary trees of the keys and the type names in Lighthouse's details.
fn generate_details() -> impl Strategy<Value = Value> {
    const KEYS: &str =
        "type|items|headings|key|valueType|value|subItems|explanation|snippet|url|line|chains|children";
    let leaf = prop_oneof![
        "table|list|list-section|checklist|network-tree|debugdata|node|url|source-location|bytes|ms|value"
            .prop_map(Value::from),
        ("[é\n a]{0,4}", 0..3_000_usize).prop_map(|(text, count)| text.repeat(count).into()),
        any::<f64>().prop_map(Value::from),
        Just(u64::MAX.into()),
    ];
    let tree = leaf.prop_recursive(4, 40, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((KEYS, inner), 0..5).prop_map(Value::from_iter),
        ]
    });
    prop::collection::vec(tree, 0..12).prop_map(|values| {
        let sub_items: Vec<_> = values.iter().map(|value| json!({ "value": value })).collect();
        let items: Vec<_> = values
            .iter()
            .map(|value| json!({ "value": value, "subItems": { "items": sub_items } }))
            .collect();
        let headings = json!([{ "key": "value", "valueType": "url", "subItemsHeading": { "key": "value" } }]);
        let table = json!({ "type": "table", "headings": headings, "items": items });
        json!({ "type": "list", "items": [table, { "type": "list", "items": values }] })
    })
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(32))]

    #[test]
    fn any_details_yield_bounded_single_lines(details in generate_details()) {
        let run = parse_run(build_result_with_details(&details)).unwrap();
        for (query, max_chars) in [(None, 1_000), (Some("new-check"), 9_000)] {
            let finding = &run.build_report(&build_audit(query)).findings[0];
            prop_assert!(finding.detail_lines.iter().all(|line| !line.as_untrusted_str().contains('\n')));
            prop_assert!(join_lines(finding).chars().count() <= max_chars);
        }
    }
}
