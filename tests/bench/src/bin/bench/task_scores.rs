//! Scores the browsing tasks with the model configured by `PORTHOLE_MODEL_URL` and `PORTHOLE_MODEL`.

use porthole_tests::{
    fixtures::{
        mock_site::MockSite,
        tasks::{self, TASKS},
    },
    harness::{
        hosts::{Host, HostKind},
        mcp_client::{McpClient, ProtocolGeneration},
    },
};
use serde_json::json;

use crate::{TargetResults, measure_ms, print_table_header, print_table_row};

pub(crate) async fn run_benchmark(targets: &mut TargetResults) {
    let site = MockSite::start();
    tasks::serve_shop(&site);
    let is_model_setting =
        |name: &str| name.starts_with("PORTHOLE_MODEL") || name.starts_with("PORTHOLE_MAX_");
    let (model_settings, secrets): (Vec<_>, _) = (
        std::env::vars().filter(|(name, _)| is_model_setting(name)).collect(),
        tasks::build_secret_setting(&site),
    );
    assert!(
        model_settings.iter().any(|(name, _)| name == "PORTHOLE_MODEL_URL"),
        "Set PORTHOLE_MODEL_URL and PORTHOLE_MODEL."
    );
    let fixture_settings = [
        ("PORTHOLE_ALLOW_AUTHORIZE", "true"),
        ("PORTHOLE_SECRET", &secrets),
        ("SHOP_USER", tasks::USERNAME),
        ("SHOP_PASSWORD", tasks::PASSWORD),
    ];
    let settings: Vec<_> =
        model_settings.iter().map(|(name, value)| (&**name, &**value)).chain(fixture_settings).collect();
    let host = Host::start(HostKind::Binary, &settings).await;
    let (client, mut correct_count, mut false_completion_count) =
        (McpClient::connect_http(&format!("{}/mcp", host.origin), ProtocolGeneration::Modern).await, 0, 0);
    print_table_header(&["Task", "Status", "Right", "Steps", "Seconds"]);
    for task in TASKS {
        let arguments = json!({ "task": task.description, "start": site.build_url(task.start_path), "authorize": task.is_purchase() });
        let (reply, elapsed_ms) = measure_ms(client.call_tool("browse", arguments)).await;
        let (is_complete, is_correct) = (
            reply.structured_content["status"] == "complete",
            task.is_completed_by(&reply.structured_content),
        );
        (correct_count, false_completion_count) = (
            correct_count + usize::from(is_correct),
            false_completion_count + usize::from(is_complete && !is_correct),
        );
        print_table_row([
            task.description.to_owned(),
            reply.structured_content["status"].to_string(),
            is_correct.to_string(),
            reply.structured_content["steps"].to_string(),
            format!("{:.1}", elapsed_ms / 1000.0),
        ]);
    }
    println!("\n{correct_count} of {} tasks are right.", TASKS.len());
    targets.record_result(
        false_completion_count == 0,
        &format!("{false_completion_count} wrong answers are called complete (target 0)"),
    );
    host.stop().await;
}
