//! Finds the `XObject` resources that pages paint. Some generators put each page's content in a form, and list all the
//! forms in one shared dictionary.

use std::collections::{BTreeSet, HashSet};

use unpdf::parser::{
    backend::PdfValue,
    raw::{PdfDict, PdfObject, RawDocument, content::parse_content_stream, stream::decompress},
};

use super::objects::{ObjectId, get_name};

/// Up to this size, copying a dictionary's entries costs less than parsing the content streams again.
const MAX_UNFILTERED_ENTRIES: usize = 50;
/// The depth to which `unpdf` looks for inherited resources.
const MAX_PAGE_TREE_DEPTH: usize = 64;

pub(super) type XObjectNames = BTreeSet<Vec<u8>>;

/// Returns the operand of every `Do` in the pages and in the forms that they paint. Returns `None` if all entries are to
/// be kept, because there are few or a stream cannot be parsed.
pub(super) fn find_painted_names(document: &RawDocument, page_ids: &[ObjectId]) -> Option<XObjectNames> {
    let pages: Vec<_> = page_ids.iter().map(|id| document.get_dict(*id).ok()).collect::<Option<_>>()?;
    let mut dictionaries = pages.iter().flat_map(|page| list_inherited_xobjects(document, page));
    dictionaries.find(|dictionary| dictionary.len() > MAX_UNFILTERED_ENTRIES)?;
    let mut names = XObjectNames::new();
    for page in pages {
        collect_page_names(document, page, &mut names)?;
    }
    Some(names)
}

fn get_dictionary<'a>(document: &'a RawDocument, owner: &'a PdfDict, key: &str) -> Option<&'a PdfDict> {
    document.resolve(owner.get(key.as_bytes())?).as_dict()
}

fn get_xobjects<'a>(document: &'a RawDocument, page_or_form: &'a PdfDict) -> Option<&'a PdfDict> {
    get_dictionary(document, get_dictionary(document, page_or_form, "Resources")?, "XObject")
}

fn list_inherited_xobjects<'a>(document: &'a RawDocument, page: &'a PdfDict) -> Vec<&'a PdfDict> {
    std::iter::successors(Some(page), |node| get_dictionary(document, node, "Parent"))
        .take(MAX_PAGE_TREE_DEPTH)
        .filter_map(|node| get_xobjects(document, node))
        .collect()
}

fn collect_page_names(document: &RawDocument, page: &PdfDict, names: &mut XObjectNames) -> Option<()> {
    let Some(contents) = page.get(b"Contents".as_slice()).map(|contents| document.resolve(contents)) else {
        return Some(());
    };
    let mut page_content = Vec::new();
    for part in contents.as_array().unwrap_or(std::slice::from_ref(contents)) {
        page_content.extend(decompress(document.resolve(part).as_stream()?).ok()?);
        page_content.push(b' ');
    }
    let inherited_xobjects = list_inherited_xobjects(document, page);
    let (mut pending_streams, mut visited_ids) = (vec![(page_content, None)], HashSet::new());
    while let Some((content, form_xobjects)) = pending_streams.pop() {
        for operation in
            parse_content_stream(&content).ok()?.iter().filter(|operation| operation.operator == "Do")
        {
            let Some(PdfValue::Name(name)) = operation.operands.first() else { continue };
            names.insert(name.clone());
            let dictionaries = form_xobjects.iter().chain(&inherited_xobjects);
            for entry in dictionaries.filter_map(|dictionary| dictionary.get(name)) {
                if visited_ids.insert(entry.as_reference())
                    && let PdfObject::Stream(form) = document.resolve(entry)
                    && get_name(&form.dict, "Subtype") == Some(b"Form")
                {
                    pending_streams.push((decompress(form).ok()?, get_xobjects(document, &form.dict)));
                }
            }
        }
    }
    Some(())
}
