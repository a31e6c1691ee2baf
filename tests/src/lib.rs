//! Shared code of the end-to-end tests and the benchmarks: mock sites on loopback, the hosts under test, and their
//! clients.

pub mod fixtures;
pub mod harness;

use std::{
    net::TcpListener,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

/// Resolves `path` against the repository root.
pub fn get_repository_path(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

pub fn compress_gzip(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::default());
    std::io::Write::write_all(&mut encoder, bytes.as_ref()).unwrap();
    encoder.finish().unwrap()
}

/// Polls until `predicate` returns true. The 30 s timeout only prevents a failing test from hanging.
pub async fn wait_until(description: &str, mut predicate: impl FnMut() -> bool) {
    for _ in 0..1200 {
        if predicate() {
            return;
        }
        tokio::time::sleep(Duration::from_millis(25)).await;
    }
    panic!("timed out after 30 s waiting for condition: {description}");
}

/// Finds a port for a program that must bind it itself. The port is below the ephemeral range, so the system cannot
/// assign it to another socket first.
pub fn find_free_port() -> String {
    static ALLOCATED_PORT_COUNT: AtomicU32 = AtomicU32::new(0);
    let ports = std::iter::repeat_with(|| {
        20_000 + (std::process::id() * 50 + ALLOCATED_PORT_COUNT.fetch_add(1, Ordering::Relaxed)) % 10_000
    });
    ports
        .map(|port| port.to_string())
        .find(|port| TcpListener::bind(format!("127.0.0.1:{port}")).is_ok())
        .unwrap()
}
