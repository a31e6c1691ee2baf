//! The list of built-in tools, and the sets that are served.

use std::sync::LazyLock;

use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use super::{
    browse, builtin::BuiltinTool, definition::ToolEffect, export, map, performance, read_page, runtime_pages,
    search, site_tools,
};
use crate::context::gateway::Gateway;

/// A set of tools that is served together.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ToolSet {
    /// The five read-only web tools, for app directories.
    Connector,
    Full,
}

impl ToolSet {
    /// Returns the tools in listing order.
    pub fn list_tools(self) -> &'static [BuiltinTool] {
        static TOOLS: LazyLock<Vec<BuiltinTool>> = LazyLock::new(|| {
            vec![
                BuiltinTool::from_definition::<read_page::ReadPageArgs>(),
                BuiltinTool::from_definition::<export::ExportArgs>(),
                BuiltinTool::from_definition::<search::SearchArgs>(),
                BuiltinTool::from_definition::<map::MapArgs>(),
                BuiltinTool::from_definition::<performance::PerformanceArgs>(),
                BuiltinTool::from_definition::<runtime_pages::PageOpenArgs>(),
                BuiltinTool::from_definition::<runtime_pages::PageListArgs>(),
                BuiltinTool::from_definition::<runtime_pages::PageActivateArgs>(),
                BuiltinTool::from_definition::<runtime_pages::PageCloseArgs>(),
                BuiltinTool::from_definition::<runtime_pages::PageToolsArgs>(),
                BuiltinTool::from_definition::<runtime_pages::PageCallArgs>(),
                BuiltinTool::from_definition::<runtime_pages::RuntimeStopArgs>(),
                BuiltinTool::from_definition::<browse::BrowseOpenArgs>(),
                BuiltinTool::from_definition::<browse::BrowseSnapshotArgs>(),
                BuiltinTool::from_definition::<browse::BrowseActArgs>(),
                BuiltinTool::from_definition::<browse::BrowseApproveArgs>(),
                BuiltinTool::from_definition::<browse::BrowseFinishArgs>(),
                BuiltinTool::from_definition::<browse::BrowseCloseArgs>(),
                BuiltinTool::from_definition::<browse::BrowseArgs>(),
                BuiltinTool::from_definition::<browse::BrowseResumeArgs>(),
                BuiltinTool::from_definition::<site_tools::SiteDiscoverArgs>(),
                BuiltinTool::from_definition::<site_tools::SiteRunArgs>(),
                BuiltinTool::from_definition::<site_tools::SiteInspectArgs>(),
                BuiltinTool::from_definition::<site_tools::SiteResumeArgs>(),
                BuiltinTool::from_definition::<site_tools::SiteCancelArgs>(),
                BuiltinTool::from_definition::<site_tools::SiteIndexArgs>(),
                BuiltinTool::from_definition::<site_tools::SiteIndexStatusArgs>(),
            ]
        });
        let connector_tool_count = TOOLS.partition_point(|tool| tool.effect == ToolEffect::ReadsWeb);
        if self == Self::Connector { &TOOLS[..connector_tool_count] } else { &TOOLS }
    }

    pub(crate) fn list_tool_names(self) -> Vec<&'static str> {
        self.list_tools().iter().map(|tool| tool.name).collect()
    }

    /// Returns the tools whose required features are enabled in `gateway`.
    pub(crate) fn list_available_tools(
        self,
        gateway: &Gateway,
    ) -> impl Iterator<Item = &'static BuiltinTool> {
        self.list_tools().iter().filter(|tool| tool.is_available(&gateway.browse))
    }

    pub(crate) fn get_listing(self, gateway: &Gateway) -> &RawValue {
        gateway.tool_list_cache[self as usize].get_or_init(|| {
            let listing: Value = self
                .list_available_tools(gateway)
                .map(|tool| tool.build_listing(&gateway.tool_prefix, &gateway.browse))
                .collect();
            to_raw_value(&listing).unwrap_or_default()
        })
    }
}
