//! Parses a crate's files, and resolves the paths in each to the file that defines the item.

use std::{collections::BTreeMap, io, path::Path};

use anyhow::Context;
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

use crate::graph::{ImportGraph, ItemPath};

/// Bounds a chain of re-exports, which is circular for `use name::name`.
const MAX_ALIAS_DEPTH: usize = 16;

#[derive(Default)]
struct Module {
    /// The target of each name that a `use` binds.
    aliases: BTreeMap<String, ItemPath>,
    /// Every path in the file, except in tests and in re-exports.
    used_paths: Vec<ItemPath>,
}

/// By their paths from the crate root.
#[derive(Default)]
pub(crate) struct Modules(BTreeMap<ItemPath, Module>);

pub(crate) fn load_modules(
    root_file: &Path,
    read_file: &dyn Fn(&Path) -> io::Result<String>,
) -> anyhow::Result<Modules> {
    let mut modules = Modules::default();
    let mut pending = vec![ItemPath::new()];
    while let Some(module_path) = pending.pop() {
        let file_stem = root_file.with_file_name(module_path.join("/"));
        let source = if module_path.is_empty() {
            read_file(root_file)
        } else {
            read_file(&file_stem.with_extension("rs")).or_else(|_| read_file(&file_stem.join("mod.rs")))
        };
        let describe_file = || format!("cannot parse module {module_path:?} of {}", root_file.display());
        let mut module = Module::default();
        for item in syn::parse_file(&source.with_context(describe_file)?).with_context(describe_file)?.items {
            match item {
                Item::Mod(child) if child.attrs.iter().any(is_test_attribute) => {}
                Item::Mod(child) if child.content.is_none() => {
                    pending.push([module_path.clone(), vec![child.ident.to_string()]].concat());
                }
                Item::Use(import) => {
                    for (name, target) in flatten_use(&import.tree, &[]) {
                        module
                            .used_paths
                            .extend(matches!(import.vis, Visibility::Inherited).then(|| target.clone()));
                        module.aliases.insert(name, target);
                    }
                }
                item => collect_paths(item.into_token_stream(), &mut module.used_paths),
            }
        }
        modules.0.insert(module_path, module);
    }
    Ok(modules)
}

fn is_test_attribute(attribute: &syn::Attribute) -> bool {
    attribute.path().is_ident("cfg") && attribute.to_token_stream().to_string().contains("test")
}

/// Each bound name with its path.
fn flatten_use(tree: &UseTree, prefix: &[String]) -> Vec<(String, ItemPath)> {
    let append = |name: &syn::Ident| {
        prefix
            .iter()
            .cloned()
            .chain((name != "self" || prefix.is_empty()).then(|| name.to_string()))
            .collect::<ItemPath>()
    };
    match tree {
        UseTree::Path(path) => flatten_use(&path.tree, &append(&path.ident)),
        UseTree::Name(name) => {
            append(&name.ident).last().map(|last| (last.clone(), append(&name.ident))).into_iter().collect()
        }
        UseTree::Rename(rename) => vec![(rename.rename.to_string(), append(&rename.ident))],
        UseTree::Glob(_) => vec![("*".to_owned(), [prefix, &["*".to_owned()]].concat())],
        UseTree::Group(group) => group.items.iter().flat_map(|item| flatten_use(item, prefix)).collect(),
    }
}

/// Works on tokens, so that it also finds the paths in a macro's arguments. A lone lower-case name is taken as a local
/// variable or a field.
fn collect_paths(tokens: TokenStream, paths: &mut Vec<ItemPath>) {
    let (mut path, mut colon_count) = (ItemPath::new(), 0);
    let mut finish_path = |path: &mut ItemPath| {
        let is_item = path.len() > 1 || path.iter().any(|name| name.starts_with(char::is_uppercase));
        paths.extend(is_item.then_some(std::mem::take(path)));
    };
    let mut groups = Vec::new();
    for token in tokens {
        match token {
            TokenTree::Punct(punct) if punct.as_char() == ':' => {
                colon_count += 1;
                continue;
            }
            TokenTree::Ident(name) => {
                if colon_count != 2 {
                    finish_path(&mut path);
                }
                path.push(name.to_string());
            }
            TokenTree::Group(group) => {
                finish_path(&mut path);
                groups.push(group.stream());
            }
            _ => finish_path(&mut path),
        }
        colon_count = 0;
    }
    finish_path(&mut path);
    for group in groups {
        collect_paths(group, paths);
    }
}

impl Modules {
    /// The defining module and the item's name, which is `None` if `path` names the module itself. A path into another
    /// crate resolves to `start`.
    fn resolve_path(&self, start: &ItemPath, path: &[String], depth: usize) -> (ItemPath, Option<String>) {
        let mut current = start.clone();
        for (index, name) in path.iter().enumerate() {
            let child = [current.clone(), vec![name.clone()]].concat();
            let alias = self.0[&current].aliases.get(name).filter(|_| depth < MAX_ALIAS_DEPTH);
            match (name.as_str(), alias) {
                ("crate", _) => current.clear(),
                ("super", _) => drop(current.pop()),
                ("self", _) => {}
                // A re-exported function may have the name of its module.
                _ if self.0.contains_key(&child) && (alias.is_none() || index + 1 < path.len()) => {
                    current = child;
                }
                (_, Some(target)) => {
                    return self.resolve_path(&current, &[target, &path[index + 1..]].concat(), depth + 1);
                }
                (_, None) => return (current, Some(name.clone())),
            }
        }
        (current, None)
    }

    pub(crate) fn build_graph(&self) -> ImportGraph {
        let mut graph = ImportGraph::new(self.0.keys().cloned());
        for (importer, module) in &self.0 {
            for path in &module.used_paths {
                if let (definer, Some(item_name)) = self.resolve_path(importer, path, 0)
                    && definer != *importer
                {
                    graph.add_import(importer, definer, item_name);
                }
            }
        }
        graph
    }
}
