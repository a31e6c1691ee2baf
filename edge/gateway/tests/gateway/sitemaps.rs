//! Tests `map` on a site whose sitemaps, feeds and pages are mutated.

use std::sync::Arc;

use futures::{FutureExt, StreamExt, stream};
use porthole_gateway::host::{HttpClient, ResponseFuture};
use porthole_wire::AddressFilter;
use proptest::prelude::*;
use serde_json::json;

use crate::{fakes, mutation};

const SAMPLE_FILES: [&str; 7] = [
    "<?xml version='1.0' encoding='Shift_JIS'?><urlset><url><loc>https://a.example/é?a=1&amp;b=&#x4e2d;</loc></url><url><loc><![CDATA[/b]]></loc></url></urlset>",
    "<sitemapindex><sitemap><loc>https://a.example/more.xml</loc></sitemap><sitemap><loc>//www.a.example/b.xml</loc></sitemap></sitemapindex>",
    "<rss><channel><item><title>A &amp; B</title><link>https://a.example/post</link></item></channel></rss>",
    "<feed><entry><link href='/e?a&amp;b'/><title>Entry</title></entry></feed>",
    "https://a.example/a\r\nhttps://A.example:443/%C3%A9#b\n- [Start](https://a.example/start): First\n",
    "User-agent: *\nDisallow: /*b$\nAllow: /é\nSitemap: https://a.example/s.xml\n",
    "<title>é</title><base href=/docs/><link rel=alternate type=application/rss+xml href=f><a href='../b?c#d'>B &amp; c</a><a href=//b.example>Out</a>",
];

/// Serves the same file at every URL.
struct SingleFileSite(Vec<u8>);

impl HttpClient for SingleFileSite {
    fn send(&self, _: http::Request<bytes::Bytes>, _: AddressFilter) -> ResponseFuture {
        let chunks: Vec<_> = self.0.chunks(23).map(|chunk| Ok(chunk.to_vec().into())).collect();
        let response =
            http::Response::builder().header("content-type", "text/html").body(stream::iter(chunks).boxed());
        std::future::ready(Ok(response.unwrap())).boxed()
    }
}

async fn call_map_tool(file: Vec<u8>, search: Option<&str>) -> String {
    let gateway = fakes::create_gateway_with_backends(
        Arc::new(fakes::FailingNode::default()),
        Arc::new(SingleFileSite(file)),
    );
    fakes::call_tool(&gateway, "map", json!({ "url": "a.example", "search": search, "limit": 5 })).await.text
}

#[tokio::test(start_paused = true)]
async fn unmodified_sample_is_parsed() {
    assert!(call_map_tool(SAMPLE_FILES[2].into(), None).await.contains("https://a.example/post"));
}

proptest! {
    #[test]
    fn only_same_site_urls_are_listed(file in mutation::mutate_bytes(SAMPLE_FILES.map(Vec::from).into()), has_search: bool) {
        let reply = crate::block_on(call_map_tool(file, has_search.then_some("post")));
        prop_assert!(mutation::has_valid_content_markers(&reply), "{}", reply);
        for (_, listed_url) in reply.lines().filter_map(|line| line.split_once(". ")).filter(|(number, _)| number.parse::<u8>().is_ok()) {
            let url = url::Url::parse(listed_url).unwrap();
            prop_assert!(url.domain().unwrap().trim_end_matches('.').ends_with("a.example") && url.username().is_empty(), "{}", reply);
        }
    }
}
