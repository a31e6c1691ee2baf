//! The subset of SOCKS5 (RFC 1928) that Chromium uses: no authentication, CONNECT only, and every host as a domain
//! name.

use std::io;

use porthole_wire::Authority;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const SOCKS_VERSION: u8 = 5;
const NO_AUTHENTICATION: u8 = 0;
const CONNECT_BY_NAME: [u8; 4] = [SOCKS_VERSION, 1, 0, 3];

pub(super) const SUCCESS_REPLY: [u8; 10] = [SOCKS_VERSION, 0, 0, 1, 0, 0, 0, 0, 0, 0];
pub(super) const NOT_ALLOWED_REPLY: [u8; 10] = [SOCKS_VERSION, 2, 0, 1, 0, 0, 0, 0, 0, 0];

pub(super) async fn read_request(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
) -> io::Result<Authority> {
    let invalid_data_error = || io::Error::from(io::ErrorKind::InvalidData);
    if stream.read_u8().await? != SOCKS_VERSION
        || !read_length_prefixed(stream).await?.contains(&NO_AUTHENTICATION)
    {
        return Err(invalid_data_error());
    }
    stream.write_all(&[SOCKS_VERSION, NO_AUTHENTICATION]).await?;
    if stream.read_u32().await?.to_be_bytes() != CONNECT_BY_NAME {
        return Err(invalid_data_error());
    }
    let host = String::from_utf8(read_length_prefixed(stream).await?).map_err(|_| invalid_data_error())?;
    Authority::new(&host, stream.read_u16().await?).ok_or_else(invalid_data_error)
}

async fn read_length_prefixed(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; stream.read_u8().await?.into()];
    stream.read_exact(&mut bytes).await?;
    Ok(bytes)
}
