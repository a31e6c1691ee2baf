//! Tests that a site's reads go to one node, and that a follow-up finds its capture on any node.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, stream};
use porthole_gateway::{
    FleetSettings, RemoteNodes,
    host::{HttpClient, ResponseFuture},
};
use porthole_wire::{AFFINITY_HEADER, AddressFilter, Job, PROTOCOL_VERSION, VERSION_HEADER};
use serde_json::{Value, json};

use crate::fakes;

const NODES: &str = "eu=a.example,eu=b.example,eu=c.example,us=d.example";

#[derive(Clone, Copy)]
enum NodeState {
    Busy,
    Unresponsive,
    HasCapture { age_ms: u32 },
}

/// Each node returns a page whose title is the node's host name.
#[derive(Default)]
struct FakeFleet {
    states: Mutex<BTreeMap<String, NodeState>>,
    affinity_keys: Mutex<BTreeSet<String>>,
}

impl HttpClient for FakeFleet {
    fn send(&self, request: http::Request<Bytes>, _: AddressFilter) -> ResponseFuture {
        let (job, host) =
            (serde_json::from_slice::<Job>(request.body()).unwrap(), request.uri().host().unwrap());
        self.affinity_keys
            .lock()
            .unwrap()
            .insert(request.headers()[AFFINITY_HEADER].to_str().unwrap().to_owned());
        let part = json!({ "text": "abc", "start": 0, "end": 3, "total": 3, "fingerprint": 1 });
        let build_page = |notes: Value| {
            json!({ "done": { "page": {
                "url": "u", "title": host, "status": 200, "media_type": "text/html", "filename": "",
                "body": { "part": [part, { "headings": [], "total": 0 }] }, "notes": notes,
            } } })
        };
        let (status, event) = match (self.states.lock().unwrap().get(host), job.kind.get_follow_up()) {
            (Some(NodeState::Unresponsive), _) => return std::future::pending().boxed(),
            (Some(NodeState::HasCapture { age_ms }), Some(_)) => {
                (200, build_page(json!([{ "from_capture": { "age_ms": age_ms } }])))
            }
            (_, Some(follow_up)) if follow_up.requires_capture => (200, json!({ "failed": "no_capture" })),
            (Some(NodeState::Busy), _) if !job.may_queue => (429, Value::Null),
            _ => (200, build_page(json!([]))),
        };
        let body = stream::iter([Ok(format!("data: {event}\n\n").into())]).boxed();
        let response = http::Response::builder().status(status).header(VERSION_HEADER, PROTOCOL_VERSION);
        std::future::ready(Ok(response.body(body).unwrap())).boxed()
    }
}

impl FakeFleet {
    fn set_state(&self, host: &str, state: NodeState) {
        self.states.lock().unwrap().insert(host.to_owned(), state);
    }

    /// Calls `read_page` on a new gateway, like another isolate. Returns the host name of the node that answered.
    async fn read_page(self: &Arc<Self>, nodes: &str, arguments: Value) -> String {
        let settings = [("PORTHOLE_NODES", nodes), ("PORTHOLE_NODE_SECRET", "s"), ("PORTHOLE_REGION", "eu")];
        let fleet = fakes::read_settings(&settings, FleetSettings::read);
        let nodes = RemoteNodes::new(&fleet, &(self.clone() as _), Arc::new(fakes::TokioClock));
        let reply =
            fakes::call_tool(&fakes::create_gateway_with_nodes(Arc::new(nodes)), "read_page", arguments)
                .await;
        let title = reply.text.lines().find_map(|line| line.strip_prefix("Title: "));
        title.unwrap_or_else(|| panic!("{}", reply.text)).to_owned()
    }
}

#[tokio::test(start_paused = true)]
async fn each_site_has_one_node_of_the_region_in_any_list_order() {
    let (fleet, mut used_nodes) = (Arc::new(FakeFleet::default()), BTreeSet::new());
    let reversed_nodes = NODES.rsplit(',').collect::<Vec<_>>().join(",");
    for index in 0..30 {
        let node = fleet.read_page(NODES, json!({ "url": format!("site{index}.example/a") })).await;
        let arguments = json!({ "url": format!("docs.site{index}.example/b") });
        assert_eq!(fleet.read_page(&reversed_nodes, arguments.clone()).await, node);
        let after_removal = fleet.read_page(NODES.trim_start_matches("eu=a.example,"), arguments).await;
        assert_eq!(after_removal == node, node != "a.example");
        used_nodes.insert(node);
    }
    assert_eq!(Vec::from_iter(used_nodes), ["a.example", "b.example", "c.example"]);
    assert_eq!(fleet.affinity_keys.lock().unwrap().len(), 30);
}

#[tokio::test(start_paused = true)]
async fn busy_node_overflows_within_the_region_first() {
    let (fleet, mut route) = (Arc::new(FakeFleet::default()), Vec::new());
    for _ in 0..4 {
        route.push(fleet.read_page(NODES, json!({ "url": "site.example" })).await);
        fleet.set_state(route.last().unwrap(), NodeState::Busy);
    }
    assert_eq!((BTreeSet::from_iter(&route).len(), &*route[3]), (4, "d.example"));
}

#[tokio::test(start_paused = true)]
async fn follow_up_uses_the_newest_capture_of_any_node() {
    let (fleet, follow_up) = (Arc::new(FakeFleet::default()), json!({ "url": "site.example", "offset": 1 }));
    let preferred_node = fleet.read_page(NODES, json!({ "url": "site.example" })).await;
    assert_eq!(fleet.read_page(NODES, follow_up.clone()).await, preferred_node);
    fleet.set_state("d.example", NodeState::HasCapture { age_ms: 20 });
    for (state, expected_node) in [
        (NodeState::Unresponsive, "d.example"),
        (NodeState::HasCapture { age_ms: 30 }, "d.example"),
        (NodeState::HasCapture { age_ms: 10 }, &preferred_node),
    ] {
        fleet.set_state(&preferred_node, state);
        assert_eq!(fleet.read_page(NODES, follow_up.clone()).await, expected_node);
    }
}
