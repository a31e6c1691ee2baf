-- The tools that are published. An account has the same table, for its own.
CREATE TABLE site_tools (
    site TEXT NOT NULL,
    name TEXT NOT NULL,
    slug TEXT NOT NULL,
    account TEXT NOT NULL,
    keywords TEXT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (site, name)
);
CREATE INDEX site_tools_by_slug ON site_tools (slug);
