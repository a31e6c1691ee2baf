//! The parser subprocess: reads a file from standard input, and writes one line of JSON for each response.

use std::io::{self, Read};

use porthole_wire::limits;
use rustix::process::{Resource, Rlimit, setrlimit};

use super::{ParserRequest, file::write_response, office::parse::parse_office_file, pdf::parse::parse_pdf};

const MAX_MEMORY_BYTES: u64 = 1 << 30;

pub fn run_parser(request: &str) -> io::Result<()> {
    // The CPU limit terminates an orphaned process whose node was killed.
    let cpu_seconds = 2 * u64::from(limits::MAX_TIMEOUT_MS / 1000);
    for (resource, limit) in
        [(Resource::Data, MAX_MEMORY_BYTES), (Resource::Cpu, cpu_seconds), (Resource::Core, 0)]
    {
        // `setrlimit` fails only if the existing limit is lower.
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) }).ok();
    }
    let read_stdin = || {
        let mut file = Vec::new();
        io::stdin().read_to_end(&mut file).map(|_| file)
    };
    match serde_json::from_str(request)? {
        ParserRequest::Pdf(options) => parse_pdf(&read_stdin()?, &options),
        ParserRequest::Office(options) => write_response(&parse_office_file(&read_stdin()?, &options)),
        ParserRequest::Validate => {
            let (schema, value) = serde_json::from_slice(&read_stdin()?)?;
            write_response(&super::schema::validate_in_process(&schema, &value))
        }
    }
}
