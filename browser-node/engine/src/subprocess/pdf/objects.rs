//! Accessors for the raw objects of a PDF.

use unpdf::parser::raw::PdfDict;

pub(super) type ObjectId = (u32, u16);

pub(super) fn get_name<'a>(dictionary: &'a PdfDict, key: &str) -> Option<&'a [u8]> {
    dictionary.get(key.as_bytes())?.as_name()
}
