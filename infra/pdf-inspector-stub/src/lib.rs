//! The part of `pdf-inspector`'s API that `anydoc` names. `anydoc` has no feature that removes this dependency, and
//! Porthole reads PDFs with `unpdf`, so the stub saves compiling a second PDF engine. Every call fails.

pub enum PdfError {
    Encrypted,
    Io(std::io::Error),
    NotAPdf(String),
    InvalidStructure,
    Parse(String),
}

pub struct PdfResult {
    pub pdf_type: (),
    pub page_count: u32,
    pub pages_needing_ocr: Vec<u32>,
    pub has_encoding_issues: bool,
    pub markdown: Option<String>,
}

pub fn process_pdf_mem(_file: &[u8]) -> Result<PdfResult, PdfError> {
    Err(PdfError::Parse("this build has no pdf-inspector".to_owned()))
}

pub fn extract_pages_markdown_mem(file: &[u8], _pages: Option<&[u32]>) -> Result<PdfResult, PdfError> {
    process_pdf_mem(file)
}
