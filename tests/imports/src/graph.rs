//! The imports between a crate's files, and the two rules on them.

use std::collections::{BTreeMap, BTreeSet};

pub(crate) type ItemPath = Vec<String>;

/// For each module, the modules that it imports from, each with the imported names.
pub(crate) struct ImportGraph(BTreeMap<ItemPath, BTreeMap<ItemPath, BTreeSet<String>>>);

fn format_module(path: &ItemPath) -> String {
    if path.is_empty() { "the crate root".to_owned() } else { path.join("::") }
}

impl ImportGraph {
    pub(crate) fn new(modules: impl Iterator<Item = ItemPath>) -> Self {
        Self(modules.map(|module| (module, BTreeMap::new())).collect())
    }

    pub(crate) fn add_import(&mut self, importer: &ItemPath, definer: ItemPath, item_name: String) {
        self.0.entry(importer.clone()).or_default().entry(definer).or_default().insert(item_name);
    }

    fn list_imports(&self) -> impl Iterator<Item = (&ItemPath, &ItemPath)> {
        self.0.iter().flat_map(|(importer, imports)| imports.keys().map(move |definer| (importer, definer)))
    }

    fn describe_import(&self, (importer, definer): (&ItemPath, &ItemPath)) -> String {
        let names: Vec<_> = self.0[importer][definer].iter().map(String::as_str).collect();
        format!("{} imports {} from {}", format_module(importer), names.join(", "), format_module(definer))
    }

    /// `layers` are the top-level modules, highest first.
    pub(crate) fn find_layer_violations(&self, layers: &[&str]) -> Vec<String> {
        let get_depth = |module: &ItemPath| {
            layers.iter().position(|layer| module.first().is_some_and(|name| name == layer))
        };
        let unlisted = self
            .0
            .keys()
            .filter(|module| !layers.is_empty() && module.len() == 1 && get_depth(module).is_none());
        let upward = self.list_imports().filter(|(importer, definer)| {
            get_depth(importer).zip(get_depth(definer)).is_some_and(|(importer, definer)| definer < importer)
        });
        unlisted
            .map(|module| format!("{} is not listed as a layer", format_module(module)))
            .chain(
                upward.map(|import| format!("{}, which is in a higher layer", self.describe_import(import))),
            )
            .collect()
    }

    fn find_reachable<'a>(&'a self, start: &'a ItemPath) -> BTreeSet<&'a ItemPath> {
        let (mut reachable, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(module) = pending.pop() {
            pending.extend(self.0[module].keys().filter(|definer| reachable.insert(*definer)));
        }
        reachable
    }

    /// One message for each strongly connected component, with the imports inside it.
    pub(crate) fn find_cycles(&self) -> Vec<String> {
        let reachable: BTreeMap<_, _> =
            self.0.keys().map(|module| (module, self.find_reachable(module))).collect();
        let components: BTreeSet<Vec<_>> = reachable
            .iter()
            .map(|(module, others)| {
                others.iter().copied().filter(|other| reachable[other].contains(module)).collect()
            })
            .collect();
        let describe_cycle = |component: &Vec<&ItemPath>| {
            let imports = self
                .list_imports()
                .filter(|(importer, definer)| component.contains(importer) && component.contains(definer));
            imports.fold("import cycle:".to_owned(), |message, import| {
                message + "\n  " + &self.describe_import(import)
            })
        };
        components.iter().filter(|component| !component.is_empty()).map(describe_cycle).collect()
    }
}
