//! The operator's contact, which all of this process's browsers and HTTP clients send in `User-Agent`.

use std::sync::OnceLock;

use porthole_wire::Contact;

pub(crate) static OPERATOR_CONTACT: OnceLock<Contact> = OnceLock::new();
