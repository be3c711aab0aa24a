//! `/cameras/<camera>/stream.mjpg`: the pictures that `pictures.rs` encodes, one after the other. A viewer takes the
//! newest whenever it has read the last, so a slow one only gets fewer.

use std::convert::Infallible;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use axum::body::Body;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use futures_util::stream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::access::AccessGrant;
use super::pictures::{CachedView, EncodedView, ViewCache, ViewFormat};
use crate::pipeline::StatusReader;
use crate::schedule::CameraId;
use crate::serving::Occupation;
use crate::util::blocking::off_the_network_thread;
use crate::vision::{placeholder, to_jpeg};

const MAX_VIEWERS: usize = 32;
const READING_TIMEOUT: Duration = Duration::from_secs(60);
const PLACEHOLDER_INTERVAL: Duration = Duration::from_secs(1);

/// While a camera is lost the stream goes on with this, so that no viewer takes its last picture for a live one.
static PLACEHOLDER: LazyLock<Bytes> = LazyLock::new(|| to_jpeg(&placeholder([640, 360], "No picture"), 70).into());

pub struct Streams {
    places: Arc<Semaphore>,
}

pub struct Viewer {
    pub status: StatusReader,
    pub views: ViewCache,
    pub camera: CameraId,
    pub grant: AccessGrant,
    pub occupation: Occupation,
}

struct OpenStream {
    viewer: Viewer,
    next_at: Instant,
    _place: OwnedSemaphorePermit,
}

impl Streams {
    pub fn new() -> Self {
        Self { places: Arc::new(Semaphore::new(MAX_VIEWERS)) }
    }

    pub fn open(&self, viewer: Viewer) -> Response {
        let Ok(place) = self.places.clone().try_acquire_owned() else {
            let cause = format!("{MAX_VIEWERS} viewers are watching, which is the limit. Close one.\n");
            return (StatusCode::TOO_MANY_REQUESTS, cause).into_response();
        };
        let parts = stream::unfold(OpenStream { viewer, next_at: Instant::now(), _place: place }, OpenStream::next);
        ([(CONTENT_TYPE, "multipart/x-mixed-replace; boundary=frame")], Body::from_stream(parts)).into_response()
    }
}

impl OpenStream {
    /// Returns `None` once the camera has been removed, or the token that the viewer came with has been changed.
    async fn next(mut self) -> Option<(Result<Vec<u8>, Infallible>, Self)> {
        tokio::time::sleep_until(self.next_at.into()).await;
        let Viewer { status, views, camera, grant, occupation } = &self.viewer;
        status.scene(*camera)?;
        let jpeg = match views.get(status, *camera, ViewFormat::ForTheStream).await {
            Some(CachedView { view: EncodedView::Jpeg(jpeg), expires_at, .. }) => {
                self.next_at = expires_at;
                jpeg
            }
            _ => {
                self.next_at = Instant::now() + PLACEHOLDER_INTERVAL;
                off_the_network_thread(|| PLACEHOLDER.clone()).await
            }
        };
        if !grant.still_holds() {
            return None;
        }
        occupation.must_end_within(READING_TIMEOUT);
        let head = format!("--frame\r\nContent-Type: image/jpeg\r\nContent-Length: {}\r\n\r\n", jpeg.len());
        Some((Ok([head.as_bytes(), &jpeg, b"\r\n"].concat()), self))
    }
}
