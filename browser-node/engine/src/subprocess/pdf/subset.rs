//! Writes a PDF that has only some pages of a loaded document, and the objects that their text needs.

use std::collections::BTreeMap;

use unpdf::parser::{
    backend::PageBox,
    raw::{PdfDict, PdfObject, PdfStream, RawDocument},
};

use super::{
    objects::{ObjectId, get_name},
    xobjects::{XObjectNames, find_painted_names},
};

/// Turns a page so that text in `direction` reads from left to right.
#[derive(Clone, Copy)]
pub(super) struct Rotation {
    /// A unit vector along one axis.
    pub(super) direction: [i8; 2],
    pub(super) crop_box: PageBox,
}

struct SubsetWriter<'a> {
    document: &'a RawDocument,
    output: Vec<u8>,
    /// The byte offset of each object that has been written.
    offsets: BTreeMap<ObjectId, usize>,
    /// The references in the output that have not been followed.
    pending_ids: Vec<ObjectId>,
    /// The entries that are kept in each `XObject` dictionary. `None` keeps all.
    painted_names: Option<XObjectNames>,
}

/// Writes a PDF that has the metadata and the form fields of `document`, and no page.
pub(super) fn write_summary(document: &RawDocument) -> Vec<u8> {
    SubsetWriter::new(document).finish(&[], "AcroForm")
}

pub(super) fn write_pages(
    document: &RawDocument,
    page_ids: &[ObjectId],
    rotation: Option<Rotation>,
) -> Vec<u8> {
    let mut writer = SubsetWriter::new(document);
    writer.painted_names = find_painted_names(document, page_ids);
    for &page_id in page_ids {
        let mut page = document.get_dict(page_id).cloned().unwrap_or_default();
        if let Some(rotation) = rotation {
            rotate_page(document, &mut page, rotation);
        }
        writer.write_indirect_object(page_id, &PdfObject::Dict(page));
    }
    // `URI` holds the base of relative links.
    writer.finish(page_ids, "URI")
}

/// Annotations are removed, because their rectangles would be in the old coordinates.
fn rotate_page(document: &RawDocument, page: &mut PdfDict, Rotation { direction, crop_box }: Rotation) {
    let (PageBox { llx, lly, urx, ury }, width, height) = (crop_box, crop_box.width(), crop_box.height());
    let (matrix, size) = match direction {
        [0, 1] => (format!("0 -1 1 0 {} {urx}", -lly), [height, width]),
        [0, _] => (format!("0 1 -1 0 {ury} {}", -llx), [height, width]),
        _ => (format!("-1 0 0 -1 {urx} {ury}"), [width, height]),
    };
    // `unpdf` accepts a stream as a direct object.
    let raw_data = format!("{matrix} cm").into_bytes();
    let mut contents = vec![PdfObject::Stream(PdfStream { dict: PdfDict::new(), raw_data })];
    if let Some(original) = page.get(b"Contents".as_slice()) {
        contents.extend_from_slice(
            document.resolve(original).as_array().unwrap_or(std::slice::from_ref(original)),
        );
    }
    let page_box = PdfObject::Array([0.0, 0.0, size[0], size[1]].map(|x| PdfObject::Real(x.into())).into());
    page.remove(b"Annots".as_slice());
    page.extend(build_dictionary([
        ("Contents", PdfObject::Array(contents)),
        ("MediaBox", page_box.clone()),
        ("CropBox", page_box),
        ("Rotate", PdfObject::Integer(0)),
    ]));
}

fn build_dictionary<'a>(entries: impl IntoIterator<Item = (&'a str, PdfObject)>) -> PdfDict {
    entries.into_iter().map(|(key, value)| (key.into(), value)).collect()
}

impl<'a> SubsetWriter<'a> {
    fn new(document: &'a RawDocument) -> Self {
        Self {
            document,
            output: b"%PDF-1.7\n".to_vec(),
            offsets: BTreeMap::new(),
            pending_ids: Vec::new(),
            painted_names: None,
        }
    }

    /// Adds a catalog with `page_ids` and the original's `catalog_key`, and every object that is reachable from them.
    fn finish(mut self, page_ids: &[ObjectId], catalog_key: &str) -> Vec<u8> {
        let document = self.document;
        let to_reference = |(number, generation): ObjectId| PdfObject::Reference(number, generation);
        let copy_entry = |dictionary: Option<&PdfDict>, key: &str| {
            dictionary.and_then(|entries| entries.get(key.as_bytes())).cloned().unwrap_or(PdfObject::Null)
        };
        // Each page keeps its `Parent`, from which it inherits attributes. The new root only lists the pages.
        let root_id =
            (0..u32::MAX).rev().map(|number| (number, 0)).find(|id| document.get_object(*id).is_none());
        let root_id = root_id.unwrap_or_default();
        let kids = PdfObject::Array(page_ids.iter().copied().map(to_reference).collect());
        self.write_indirect_object(root_id, &PdfObject::Dict(build_dictionary([("Kids", kids)])));
        let catalog = build_dictionary([
            ("Pages", to_reference(root_id)),
            (catalog_key, copy_entry(document.catalog().ok(), catalog_key)),
        ]);
        let trailer = build_dictionary([
            ("Root", PdfObject::Dict(catalog)),
            ("Info", copy_entry(Some(document.trailer()), "Info")),
        ]);
        // The trailer is written last, but its references must be followed first.
        let objects_end = self.output.len();
        self.write_dictionary(&trailer, None);
        let trailer = self.output.split_off(objects_end);
        while let Some(id) = self.pending_ids.pop() {
            let Some(object) = document.get_object(id).filter(|_| !self.offsets.contains_key(&id)) else {
                continue;
            };
            // A link's destination or an annotation's owner would add other pages.
            let object_type = object.as_dict().and_then(|dictionary| get_name(dictionary, "Type"));
            if !matches!(object_type, Some(b"Page" | b"Catalog" | b"StructElem")) {
                self.write_indirect_object(id, object);
            }
        }
        let xref_offset = self.output.len();
        self.output.extend(b"xref\n");
        for ((number, generation), offset) in &self.offsets {
            self.output.extend(format!("{number} 1\n{offset:010} {generation:05} n \n").bytes());
        }
        let file_end = format!("\nstartxref\n{xref_offset}\n%%EOF\n");
        self.output.extend([b"trailer\n".as_slice(), &trailer, file_end.as_bytes()].concat());
        self.output
    }

    fn write_indirect_object(&mut self, id: ObjectId, object: &PdfObject) {
        self.offsets.insert(id, self.output.len());
        self.write_token(&format!("{} {} obj", id.0, id.1));
        self.write_object(object);
        self.output.extend(b"\nendobj\n");
    }

    fn write_token(&mut self, token: &str) {
        self.output.extend_from_slice(token.as_bytes());
        self.output.push(b' ');
    }

    fn write_object(&mut self, object: &PdfObject) {
        match object {
            PdfObject::Null => self.write_token("null"),
            PdfObject::Bool(value) => self.write_token(&value.to_string()),
            PdfObject::Integer(value) => self.write_token(&value.to_string()),
            PdfObject::Real(value) if value.fract() == 0.0 => self.write_token(&format!("{value:.1}")),
            PdfObject::Real(value) => self.write_token(&value.to_string()),
            PdfObject::Name(name) => self.write_name(name),
            PdfObject::Str(bytes) => {
                self.output.push(b'<');
                self.output.extend(bytes.iter().copied().flat_map(encode_hex));
                self.write_token(">");
            }
            PdfObject::Array(items) => {
                self.write_token("[");
                for item in items {
                    self.write_object(item);
                }
                self.write_token("]");
            }
            PdfObject::Dict(dictionary) => self.write_dictionary(dictionary, None),
            PdfObject::Stream(PdfStream { dict, raw_data }) => {
                let is_image = get_name(dict, "Subtype") == Some(b"Image");
                let data = if is_image { &[] } else { raw_data.as_slice() };
                self.write_dictionary(dict, Some(data.len()));
                self.output.extend_from_slice(b"\nstream\n");
                self.output.extend_from_slice(data);
                self.write_token("\nendstream");
            }
            PdfObject::Reference(number, generation) => {
                self.pending_ids.push((*number, *generation));
                self.write_token(&format!("{number} {generation} R"));
            }
        }
    }

    fn write_dictionary(&mut self, dictionary: &PdfDict, stream_length: Option<usize>) {
        let is_page_tree_node = get_name(dictionary, "Type") == Some(b"Pages");
        self.write_token("<<");
        for (key, value) in dictionary {
            let is_omitted = *value == PdfObject::Null
                || (key == b"Kids" && is_page_tree_node)
                || (key == b"Length" && stream_length.is_some());
            if !is_omitted {
                self.write_name(key);
                let painted_entries =
                    (key == b"XObject").then(|| self.select_painted_entries(value)).flatten();
                self.write_object(painted_entries.as_ref().unwrap_or(value));
            }
        }
        if let Some(length) = stream_length {
            self.write_token(&format!("/Length {length}"));
        }
        self.write_token(">>");
    }

    fn select_painted_entries(&self, xobjects: &PdfObject) -> Option<PdfObject> {
        let (names, xobjects) = (self.painted_names.as_ref()?, self.document.resolve(xobjects).as_dict()?);
        let entries = names.iter().filter_map(|name| Some((name.clone(), xobjects.get(name)?.clone())));
        Some(PdfObject::Dict(entries.collect()))
    }

    fn write_name(&mut self, name: &[u8]) {
        self.output.push(b'/');
        for &byte in name {
            if byte.is_ascii_alphanumeric() {
                self.output.push(byte);
            } else {
                self.output.push(b'#');
                self.output.extend(encode_hex(byte));
            }
        }
        self.output.push(b' ');
    }
}

fn encode_hex(byte: u8) -> [u8; 2] {
    [byte >> 4, byte & 15].map(|digit| b"0123456789abcdef"[usize::from(digit)])
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*};
    use unpdf::parser::raw::tokenizer::parse_object;

    use super::*;

    fn build_object_strategy() -> impl Strategy<Value = PdfObject> {
        let build_bytes = || collection::vec(any::<u8>(), 1..8);
        let leaf = prop_oneof![
            any::<bool>().prop_map(PdfObject::Bool),
            any::<i32>().prop_map(|value| PdfObject::Integer(value.into())),
            any::<i32>().prop_map(|value| PdfObject::Real(f64::from(value) / 8.0)),
            build_bytes().prop_map(PdfObject::Name),
            build_bytes().prop_map(PdfObject::Str),
            (1..99_u32, 0..3_u16).prop_map(|(number, generation)| PdfObject::Reference(number, generation)),
        ];
        leaf.prop_recursive(3, 20, 4, move |inner| {
            prop_oneof![
                collection::vec(inner.clone(), 0..4).prop_map(PdfObject::Array),
                collection::btree_map(build_bytes(), inner, 0..4).prop_map(PdfObject::Dict),
            ]
        })
    }

    #[test]
    fn subset_has_only_the_forms_that_its_pages_paint() {
        let build_stream = |number: u32, entries: &str, data: &str| {
            format!("{number} 0 obj <<{entries}/Length {}>>\nstream\n{data}\nendstream endobj\n", data.len())
        };
        let forms = (10..99)
            .map(|n| build_stream(n, "/Subtype/Form", &format!("BT /F 9 Tf 72 {n}0 Td (Sheet{n}) Tj ET")));
        let entries: Vec<_> = (10..99).map(|n| format!("/T{n} {n} 0 R")).collect();
        let file = [
            "%PDF-1.7\n1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj\n",
            "2 0 obj <</Type/Pages/Kids[3 0 R]/Resources<</XObject 4 0 R/Font<</F<</Subtype/Type1/BaseFont/Helvetica>>>>>>>> endobj\n",
            "3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 612 792]/Contents[5 0 R]>> endobj\n",
            &format!("4 0 obj <</Outer 6 0 R{}>> endobj\n", entries.concat()),
            &build_stream(5, "", "/T40 Do /Outer Do"),
            // Paints an inherited form, a form of its own resources, and itself.
            &build_stream(
                6,
                "/Subtype/Form/Resources<</XObject<</Inner 30 0 R>>>>",
                "/T20 Do /Inner Do /Outer Do",
            ),
            &forms.collect::<Vec<_>>().concat(),
            "trailer <</Root 1 0 R>>",
        ];
        let subset = write_pages(&RawDocument::load(file.concat().as_bytes()).unwrap(), &[(3, 0)], None);
        assert_eq!(String::from_utf8_lossy(&subset).matches("Sheet").count(), 3);
        let text = unpdf::PdfParser::from_bytes(&subset).unwrap().parse().unwrap().plain_text();
        assert!(["Sheet20", "Sheet30", "Sheet40"].iter().all(|expected| text.contains(expected)), "{text}");
    }

    proptest! {
        #[test]
        fn written_object_parses_to_itself(object in build_object_strategy()) {
            let document = RawDocument::load(b"%PDF-1.7\n1 0 obj <</Type/Catalog>> endobj\ntrailer <</Root 1 0 R>>").unwrap();
            let mut writer = SubsetWriter::new(&document);
            writer.write_indirect_object((1, 0), &object);
            prop_assert_eq!(parse_object(&writer.output, writer.offsets[&(1, 0)]).unwrap().0, object);
        }
    }
}
