//! Access to time, randomness and the network.

pub(crate) mod io;
pub(crate) mod random;
pub(crate) mod time;
