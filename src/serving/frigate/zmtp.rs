//! As much of ZeroMQ's wire protocol, ZMTP 3.0, as a REP socket needs.
//!
//! The `zeromq` crate is not used: it allocates whatever length a peer states, even in the handshake,
//! and tells a peer's address only after that. Any host could end the process with nine bytes.

use std::io::{Error, ErrorKind, Result};

use tokio::io::{AsyncRead, AsyncReadExt};

const MORE: u8 = 1;
const LONG: u8 = 2;
const COMMAND: u8 = 4;
const MAX_COMMAND: u64 = 4096;
/// A REQ socket sends up to one frame before its empty one, and each proxy on the way adds one.
const MAX_ROUTING_FRAMES: usize = 8;

pub fn violation(cause: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidData, cause.into())
}

/// Our greeting and our READY command, neither of which depends on the peer's.
pub fn opening() -> Vec<u8> {
    let mut bytes = [&[0xff][..], &[0; 8], &[0x7f, 3, 0], b"NULL"].concat();
    bytes.resize(64, 0);
    push_frame(&mut bytes, COMMAND, b"\x05READY\x0bSocket-Type\0\0\0\x03REP");
    bytes
}

fn push_frame(bytes: &mut Vec<u8>, flags: u8, body: &[u8]) {
    match u8::try_from(body.len()) {
        Ok(length) => bytes.extend([flags, length]),
        Err(_) => bytes.extend([flags | LONG].into_iter().chain((body.len() as u64).to_be_bytes())),
    }
    bytes.extend(body);
}

pub fn message(parts: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        push_frame(&mut bytes, if index + 1 < parts.len() { MORE } else { 0 }, part);
    }
    bytes
}

/// Reads a peer's frames. None is held before its length has been allowed.
pub struct FrameReader<R> {
    pub source: R,
    /// Whether the last frame said that its message goes on.
    has_more: bool,
}

impl<R: AsyncRead + Unpin> FrameReader<R> {
    /// Reads the peer's greeting.
    pub async fn open(mut source: R) -> Result<Self> {
        let mut greeting = [0; 64];
        source.read_exact(&mut greeting[..11]).await?;
        if greeting[0] != 0xff || greeting[9] & 1 == 0 || greeting[10] < 3 {
            return Err(violation("it does not speak ZeroMQ 4 or later. Frigate's detector must have `type: zmq`"));
        }
        source.read_exact(&mut greeting[11..]).await?;
        if !greeting[12..].starts_with(b"NULL\0") {
            return Err(violation("it asks for a security mechanism, and none is offered"));
        }
        Ok(Self { source, has_more: false })
    }

    /// The length of the next frame that is no command. Its body must be read or skipped next.
    async fn next_length(&mut self) -> Result<u64> {
        loop {
            let flags = self.source.read_u8().await?;
            let length =
                if flags & LONG == 0 { self.source.read_u8().await?.into() } else { self.source.read_u64().await? };
            if flags & COMMAND == 0 {
                self.has_more = flags & MORE != 0;
                return Ok(length);
            }
            self.body(length, MAX_COMMAND).await?;
        }
    }

    /// As `next_length`, or `None` at the message's end.
    pub async fn next_part(&mut self) -> Result<Option<u64>> {
        if self.has_more { self.next_length().await.map(Some) } else { Ok(None) }
    }

    pub async fn body(&mut self, length: u64, limit: u64) -> Result<Vec<u8>> {
        if length > limit {
            return Err(violation(format!("it sends a part of {length} bytes where the limit is {limit}")));
        }
        let mut body = vec![0; length as usize];
        self.source.read_exact(&mut body).await.map(|_| body)
    }

    pub async fn skip(&mut self, length: u64) -> Result<()> {
        let skipped = tokio::io::copy(&mut (&mut self.source).take(length), &mut tokio::io::sink()).await?;
        if skipped == length { Ok(()) } else { Err(ErrorKind::UnexpectedEof.into()) }
    }

    pub async fn skip_rest_of_message(&mut self) -> Result<()> {
        while let Some(length) = self.next_part().await? {
            self.skip(length).await?;
        }
        Ok(())
    }

    /// Waits for a message. Returns the frames with which its reply must start, the empty one last.
    pub async fn envelope(&mut self) -> Result<Vec<Vec<u8>>> {
        let mut frames = Vec::new();
        while frames.len() <= MAX_ROUTING_FRAMES {
            let length = self.next_length().await?;
            frames.push(self.body(length, u8::MAX.into()).await?);
            match (length, self.has_more) {
                (_, false) => break,
                (0, true) => return Ok(frames),
                _ => {}
            }
        }
        Err(violation("its message is not a request. It must come from a REQ socket"))
    }
}
