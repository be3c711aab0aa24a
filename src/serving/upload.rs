//! Reads a request's body within limits of size and time.

use std::io::Read;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::BodyDataStream;
use axum::extract::Request;
use axum::http::header::{CONTENT_ENCODING, CONTENT_LENGTH, EXPECT, HeaderMap};
use bytes::Bytes;
use futures_util::StreamExt;

use super::caller::Caller;
use crate::pipeline::{Denial, QueueSlot, Reason};

/// A body may pause this long, and after that long must have kept up the rate.
const TIMEOUT: Duration = Duration::from_secs(5);
const MIN_BYTES_PER_SECOND: f64 = 64e3;
pub const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Throwing large bodies away as fast as they can come takes a whole core, which the models may need.
/// So a client that is refused again before `RETRY_AFTER` has passed waits this long to be rid of its body.
const REFUSAL_BACKOFF: Duration = Duration::from_millis(200);
const SMALL_BYTES: u64 = 512 << 10;

/// Most clients send their whole body before they read, and would get a reset in place of an early
/// refusal. So when this is dropped, what is left of the body is read for a while and thrown away.
pub struct Upload {
    pub headers: HeaderMap,
    /// `None` once nothing more is to be read.
    rest: Option<BodyDataStream>,
    /// The client sends nothing until the body is first read.
    waits_to_be_asked: bool,
    caller: Option<Arc<Caller>>,
}

fn too_large(limit: u64) -> Denial {
    Reason::TooLarge.because(format!("the body is larger than the {limit} bytes that this route takes here"))
}

impl Upload {
    pub fn of(request: Request) -> Self {
        let (head, body) = request.into_parts();
        Self {
            waits_to_be_asked: head.headers.contains_key(EXPECT),
            rest: Some(body.into_data_stream()),
            caller: head.extensions.get().cloned(),
            headers: head.headers,
        }
    }

    pub fn header(&self, name: impl axum::http::header::AsHeaderName) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap_or("?"))
    }

    fn stated_length(&self) -> Option<u64> {
        self.header(CONTENT_LENGTH)?.parse().ok()
    }

    /// Returns the body as it was before any compression, of at most `limit` bytes. All of it is reserved first.
    pub async fn read(mut self, limit: u64, slot: &QueueSlot) -> Result<Bytes, Denial> {
        let encoding = self.header(CONTENT_ENCODING).unwrap_or("identity").to_ascii_lowercase();
        if !["identity", "gzip", "deflate"].contains(&&*encoding) {
            return Err(
                Reason::Invalid.because(format!("the encoding {encoding:?} is not known. Use gzip, deflate or none"))
            );
        }
        let body = self.receive(limit, slot).await?;
        if encoding == "identity" {
            return Ok(body);
        }
        let inflate = move || {
            let mut plain = Vec::new();
            let inflated = match &*encoding {
                "gzip" => flate2::read::GzDecoder::new(&body[..]).take(limit + 1).read_to_end(&mut plain),
                _ => flate2::read::ZlibDecoder::new(&body[..]).take(limit + 1).read_to_end(&mut plain),
            };
            match inflated {
                Ok(length) if length as u64 > limit => Err(too_large(limit)),
                Ok(_) => Ok(Bytes::from(plain)),
                Err(error) => Err(Reason::Invalid.because(format!("the body is not valid {encoding}: {error}"))),
            }
        };
        let plain = slot.compute(inflate).await?;
        slot.reserve(plain.len() as u64).map(|()| plain)
    }

    async fn receive(&mut self, limit: u64, slot: &QueueSlot) -> Result<Bytes, Denial> {
        let stated = self.stated_length();
        if stated.is_some_and(|length| length > limit) {
            return Err(too_large(limit));
        }
        slot.reserve(stated.unwrap_or(0))?;
        self.waits_to_be_asked = false;
        let mut body = Vec::with_capacity(stated.unwrap_or(0) as usize);
        let start = Instant::now();
        while let Some(rest) = &mut self.rest {
            let behind = start + TIMEOUT + Duration::from_secs_f64(body.len() as f64 / MIN_BYTES_PER_SECOND);
            match tokio::time::timeout_at(behind.min(Instant::now() + TIMEOUT).into(), rest.next()).await {
                Ok(Some(Ok(chunk))) if (body.len() + chunk.len()) as u64 > limit => return Err(too_large(limit)),
                Ok(Some(Ok(chunk))) => {
                    if stated.is_none() {
                        slot.reserve(chunk.len() as u64)?;
                    }
                    body.extend_from_slice(&chunk);
                }
                Ok(None) => self.rest = None,
                Ok(Some(Err(_))) => {
                    return Err(Reason::Gone.because(format!("the body broke off after {} bytes", body.len())));
                }
                Err(_) => {
                    self.rest = None;
                    return Err(Reason::Slow.because(format!(
                        "the body comes too slowly: {} bytes in {} s. It needs 64 kB a second, and no pause of 5 s",
                        body.len(),
                        start.elapsed().as_secs()
                    )));
                }
            }
        }
        Ok(body.into())
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if self.waits_to_be_asked {
            return;
        }
        let Some(mut rest) = self.rest.take() else { return };
        let Ok(runtime) = tokio::runtime::Handle::try_current() else { return };
        let is_large = self.stated_length().is_none_or(|length| length > SMALL_BYTES);
        let before = self.caller.as_ref().and_then(|caller| caller.last_refused.lock().replace(Instant::now()));
        let is_retrying_early = is_large && before.is_some_and(|before| before.elapsed() < RETRY_AFTER);
        runtime.spawn(async move {
            if is_retrying_early {
                tokio::time::sleep(REFUSAL_BACKOFF).await;
            }
            tokio::time::timeout(TIMEOUT, async { while let Some(Ok(_)) = rest.next().await {} }).await
        });
    }
}
