//! Encodes a camera's picture when it is asked for: one at a time, at a low priority, and once
//! for all who watch.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde_json::{Map, Value, json};
use tokio::sync::Mutex;

use crate::pipeline::{StatusReader, View};
use crate::schedule::CameraId;
use crate::vision::{draw, rounded, to_jpeg};

const MIN_REUSE: Duration = Duration::from_millis(200);
const MAX_REUSE: Duration = Duration::from_secs(2);
/// A picture is used for this many times as long as it took, which bounds its share of a core.
const REUSE_FACTOR: u32 = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ViewFormat {
    /// A JPEG with the boxes drawn in.
    Drawn,
    /// A smaller JPEG, in JSON beside its findings, which the page draws itself.
    ForThePage { model: Option<String> },
}

#[derive(Clone)]
pub enum EncodedView {
    Drawn(Bytes),
    ForThePage(Arc<PageView>),
}

pub struct PageView {
    taken: Instant,
    fields: Value,
}

impl PageView {
    /// The JSON has the picture's age at this moment.
    pub fn to_json(&self) -> String {
        let mut fields = self.fields.clone();
        fields["age_s"] = rounded(self.taken.elapsed().as_secs_f64()).into();
        fields.to_string()
    }
}

struct CachedView {
    expires_at: Instant,
    view: EncodedView,
}

#[derive(Default)]
pub struct ViewCache(Arc<Mutex<HashMap<(CameraId, ViewFormat), CachedView>>>);

impl ViewCache {
    pub async fn get(&self, status: &StatusReader, camera: CameraId, format: ViewFormat) -> Option<EncodedView> {
        let mut kept = self.0.clone().lock_owned().await;
        if !status.is_camera_running(camera) {
            return None;
        }
        kept.retain(|_, cached| Instant::now() < cached.expires_at);
        if let Some(cached) = kept.get(&(camera, format.clone())) {
            return Some(cached.view.clone());
        }
        let status = status.clone();
        // The lock goes along, so that a client that hangs up cannot have two encoded at once.
        let encoding = tokio::task::spawn_blocking(move || {
            let model = if let ViewFormat::ForThePage { model } = &format { model.as_deref() } else { None };
            let view = status.view(camera, model)?;
            let start = Instant::now();
            // This thread keeps its own priority, since its next work may hold a lock that the models need.
            let view = crate::util::priority::at_low_priority(|| encode(view, &format));
            let reuse = (start.elapsed() * REUSE_FACTOR).clamp(MIN_REUSE, MAX_REUSE);
            kept.insert((camera, format), CachedView { expires_at: start + reuse, view: view.clone() });
            Some(view)
        });
        encoding.await.ok()?
    }
}

fn encode(View { captured, findings, detectors, tilings }: View, format: &ViewFormat) -> EncodedView {
    if *format == ViewFormat::Drawn {
        let drawn = draw(&captured.frame, findings.iter().map(|(_, findings)| &**findings), 1920);
        return EncodedView::Drawn(to_jpeg(&drawn, 80).into());
    }
    let boxes = findings.into_iter().map(|(model, findings)| (model, json!(findings.detections())));
    let jpeg = STANDARD.encode(to_jpeg(&draw(&captured.frame, [], 800), 72));
    let fields = json!({
        "size": captured.stamp.size,
        "detectors": detectors,
        "boxes": boxes.collect::<Map<_, _>>(),
        "tilings": tilings,
        "jpeg": jpeg,
    });
    EncodedView::ForThePage(Arc::new(PageView { taken: captured.stamp.at, fields }))
}
