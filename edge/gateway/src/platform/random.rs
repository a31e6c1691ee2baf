//! Random bytes from the host.

pub(crate) fn generate_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).expect("every host has a source of randomness");
    bytes
}

pub(crate) fn generate_u64() -> u64 {
    u64::from_le_bytes(generate_bytes())
}
