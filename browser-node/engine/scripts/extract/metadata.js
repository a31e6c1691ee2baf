// Reads what a page states about itself, in JSON-LD, `meta` elements and microdata. Nothing is inferred from its text.

const MAX_JSON_LD_CHARS = 1_000_000;
const MAX_JSON_LD_ENTITIES = 200;
const MAX_METADATA_CHARS = 200;
const MAX_DESCRIPTION_CHARS = 5000;

/** @typedef {Record<string, unknown>} JsonLdEntity */

/** Returns the top-level entities of the page's JSON-LD. Nested ones describe other things, such as reviews. */
function listJsonLdEntities() {
  /** @type {(value: unknown) => JsonLdEntity[]} */
  const filterObjects = (value) => [value].flat().filter((item) => typeof item === "object" && item !== null).map(Object);
  const scripts = document.querySelectorAll("script[type='application/ld+json' i]").values().take(MAX_JSON_LD_ENTITIES);
  const entities = scripts.flatMap(({ textContent }) => {
    try {
      // Pages often leave line breaks in strings unescaped.
      return textContent.length > MAX_JSON_LD_CHARS ? [] : filterObjects(JSON.parse(textContent.replace(/\s/g, " ")));
    } catch {
      return [];
    }
  });
  return entities.flatMap((entity) => [entity, ...filterObjects(entity["@graph"]), ...filterObjects(entity.mainEntity)]).take(MAX_JSON_LD_ENTITIES).toArray();
}

/**
 * Returns the values of the first of the `meta` names that the page has.
 * @param {string[]} names
 */
function listMetaValues(...names) {
  const listValues = (/** @type {string} */ name) => {
    const elements = document.querySelectorAll(`meta:is([name="${name}" i], [property="${name}" i], [http-equiv="${name}" i])`);
    return Array.from(elements, (meta) => meta.getAttribute("content")?.trim() ?? "").filter(Boolean);
  };
  return names.map(listValues).find((values) => values.length > 0) ?? [];
}

/**
 * Returns the value of the elements that match `selector`, unless they differ: a list of posts has one for each post.
 * @param {string} selector
 */
function findUniqueValue(selector) {
  const getValue = (/** @type {Element} */ element) => toSingleLine(element.getAttribute("content") ?? element.getAttribute("datetime") ?? element.textContent, MAX_METADATA_CHARS);
  const values = new Set(document.querySelectorAll(selector).values().take(50).map(getValue).filter(Boolean));
  return values.size === 1 ? [...values] : [];
}

/**
 * Returns the first of `sources` that has a value. Several values of one source are joined.
 * @param {string[][]} sources
 */
const joinFirstValues = (...sources) => toSingleLine([...new Set(sources.find((values) => values.length > 0))].join(", "), MAX_METADATA_CHARS);

function readPageMetadata() {
  const entities = listJsonLdEntities();
  /** @type {(value: any) => unknown} A person is a name, an object with one, or a reference to such an object. */
  const resolveName = (value) => value?.name ?? (value?.["@id"] ? entities.find((entity) => entity["@id"] === value["@id"])?.name : value);
  const listStrings = (/** @type {JsonLdEntity} */ entity, /** @type {string} */ key) =>
    [entity[key]].flat().map(resolveName).flatMap((value) => (typeof value === "string" && value.trim() ? [value] : []));
  // A review or a comment has an author and a date of its own, and so has each post of a list.
  const works = entities.filter((entity) => !listStrings(entity, "@type").some((type) => /Review|Comment|Answer|ImageObject|VideoObject|WebSite/.test(type)));
  const isList = new Set(works.flatMap((entity) => listStrings(entity, "headline"))).size > 2;
  const getProperty = (/** @type {string} */ key) => (isList ? [] : works.map((entity) => listStrings(entity, key)).find((values) => values.length > 0) ?? []);
  const findMicrodata = (/** @type {string} */ selector) => findUniqueValue(`:is(${selector}):not([itemtype*=Review] *, [itemtype*=Comment] *, aside *)`);
  const excludeUrls = (/** @type {string[]} */ names) => names.filter((name) => !/^https?:/i.test(name));
  const descriptions = [...listMetaValues("description", "og:description"), ...works.flatMap((entity) => listStrings(entity, "description"))];
  return {
    author: joinFirstValues(
      ...[
        getProperty("author"),
        listMetaValues("citation_author", "author", "dc.creator", "dcterms.creator", "article:author"),
        findMicrodata("[itemprop~=author] [itemprop~=name], [itemprop~=author]:not([itemscope])"),
        findMicrodata("a[rel~=author]"),
      ].map(excludeUrls),
    ),
    published: joinFirstValues(
      getProperty("datePublished"),
      listMetaValues("article:published_time", "citation_publication_date", "citation_date", "dc.date", "dcterms.issued", "dcterms.date", "date").slice(0, 1),
      findMicrodata("[itemprop~=datePublished], time[pubdate], time.published, time.dt-published"),
    ),
    modified: joinFirstValues(
      getProperty("dateModified"),
      listMetaValues("article:modified_time", "og:updated_time", "dcterms.modified").slice(0, 1),
      findMicrodata("[itemprop~=dateModified]"),
    ),
    language: joinFirstValues(
      ["lang", "xml:lang"].flatMap((name) => document.documentElement?.getAttribute(name)?.trim() || []).slice(0, 1),
      listMetaValues("content-language", "dc.language"),
      getProperty("inLanguage"),
    ),
    description: toSingleLine(descriptions.join(" "), MAX_DESCRIPTION_CHARS),
    types: toSingleLine([...listMetaValues("og:type"), ...entities.flatMap((entity) => listStrings(entity, "@type"))].join(" "), MAX_DESCRIPTION_CHARS),
  };
}
