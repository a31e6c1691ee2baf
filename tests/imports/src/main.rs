//! Fails if a file imports from a higher layer of its crate, or if files import each other in a cycle.

mod graph;
mod modules;

use std::{path::Path, process::ExitCode};

/// Each crate's root file, with its top-level modules from the highest layer to the lowest. A module may import only
/// from those after it. With no layers, only cycles are checked.
const CRATES: &[(&str, &[&str])] = &[
    (
        "edge/gateway/src/lib.rs",
        &[
            "server",
            "tools",
            "site_tools",
            "browse",
            "runtimes",
            "discovery",
            "context",
            "host",
            "nodes",
            "auth",
            "store",
            "platform",
        ],
    ),
    (
        "browser-node/engine/src/lib.rs",
        &[
            "server",
            "node",
            "runs",
            "audit",
            "read",
            "queue",
            "metrics",
            "subprocess",
            "chromium",
            "cdp",
            "extraction_script",
            "settings",
            "lighthouse",
            "net",
            "job",
            "cpu_load",
        ],
    ),
    ("browser-node/cli/src/main.rs", &[]),
    ("edge/worker/src/lib.rs", &[]),
    ("common/extract/src/lib.rs", &[]),
    ("common/recipe/src/lib.rs", &[]),
    ("common/wire/src/lib.rs", &[]),
];

fn main() -> anyhow::Result<ExitCode> {
    let mut violation_count = 0;
    for (root_file, layers) in CRATES {
        let graph =
            modules::load_modules(Path::new(root_file), &|path| std::fs::read_to_string(path))?.build_graph();
        for violation in graph.find_layer_violations(layers).into_iter().chain(graph.find_cycles()) {
            eprintln!("{root_file}: {violation}");
            violation_count += 1;
        }
    }
    Ok(if violation_count == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find_violations(files: &[(&str, &str)], layers: &[&str]) -> Vec<String> {
        let read_file = |path: &Path| {
            let file = files.iter().find(|(name, _)| Path::new(name) == path);
            file.map(|(_, source)| (*source).to_owned()).ok_or(std::io::ErrorKind::NotFound.into())
        };
        let graph = modules::load_modules(Path::new("lib.rs"), &read_file).unwrap().build_graph();
        [graph.find_layer_violations(layers), graph.find_cycles()].concat()
    }

    #[test]
    fn import_from_higher_layer_is_reported() {
        let files =
            [("lib.rs", "mod a; mod b;"), ("a.rs", "pub struct A;"), ("b.rs", "fn f() { m!(crate::a::A); }")];
        assert_eq!(find_violations(&files, &["a", "b"]), ["b imports A from a, which is in a higher layer"]);
        assert_eq!(find_violations(&files, &["b", "a"]), [""; 0]);
        assert_eq!(find_violations(&files, &["b"]), ["a is not listed as a layer"]);
    }

    #[test]
    fn cycle_through_reexport_is_reported() {
        let mut files = [
            ("lib.rs", "mod a; mod b; pub use b::B;"),
            ("a/mod.rs", "use crate::B; pub struct A(B);"),
            ("b.rs", "use super::{a::{self}}; pub struct B(Box<a::A>);"),
        ];
        assert_eq!(
            find_violations(&files, &[]),
            ["import cycle:\n  a imports B from b\n  b imports A from a"]
        );
        files[2].1 = "pub struct B; #[cfg(test)] mod tests { use crate::a::A; }";
        assert_eq!(find_violations(&files, &[]), [""; 0]);
    }
}
