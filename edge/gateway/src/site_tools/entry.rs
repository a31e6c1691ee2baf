//! A private or published site tool, and the names that identify it.

use porthole_recipe::Tool;

use crate::{
    context::error::Error,
    store::site_tools::{SiteToolEntry, ToolKey},
};

#[derive(Clone)]
pub(crate) struct CatalogEntry {
    pub(crate) entry: SiteToolEntry,
    pub(crate) is_public: bool,
}

impl CatalogEntry {
    pub(crate) fn tool(&self) -> &Tool {
        &self.entry.tool
    }

    pub(crate) fn get_qualified_name(&self) -> String {
        format!("{}__{}", self.tool().get_site_name().to_slug(), self.tool().name)
    }

    pub(crate) fn get_capability_id(&self) -> String {
        format!(
            "{}.{}.{}",
            if self.is_public { "public" } else { "my" },
            self.tool().get_site_name().to_slug(),
            self.tool().name
        )
    }

    pub(crate) fn get_key(&self) -> ToolKey {
        get_tool_key(self.tool())
    }

    /// Whether this account learned the tool itself, so that it is neither published nor derived from a published tool.
    pub(crate) fn is_trusted(&self) -> bool {
        !self.is_public && !self.entry.is_derived_from_public
    }
}

pub(crate) fn get_tool_key(tool: &Tool) -> ToolKey {
    (tool.get_site_name(), tool.name.clone())
}

pub(crate) fn build_tool_not_found_error(available_tools: &[CatalogEntry]) -> Error {
    let names: Vec<_> = available_tools.iter().map(CatalogEntry::get_qualified_name).collect();
    let advice = if names.is_empty() {
        "Index the site, or search the registry.".to_owned()
    } else {
        format!("This site has {}.", names.join(", "))
    };
    Error::NoSuchSiteTool(format!("There is no such tool, or it is switched off. {advice}"))
}
