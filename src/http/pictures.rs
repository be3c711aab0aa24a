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

use crate::pipeline::{SceneSettings, StatusReader, View};
use crate::schedule::CameraId;
use crate::vision::{Blur, Drawing, Findings, rounded, to_jpeg};

const MIN_REUSE: Duration = Duration::from_millis(200);
const MAX_REUSE: Duration = Duration::from_secs(2);
/// A picture is used for this many times as long as it took, which bounds its share of a core.
const REUSE_FACTOR: u32 = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum ViewFormat {
    /// A JPEG with the boxes drawn in.
    Drawn,
    /// A smaller JPEG with the zones and lines too.
    ForTheStream,
    /// A smaller JPEG, in JSON beside its findings, which the page draws itself.
    ForThePage { model: Option<String> },
}

#[derive(Clone)]
pub enum EncodedView {
    Jpeg(Bytes),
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

#[derive(Clone)]
pub struct CachedView {
    pub view: EncodedView,
    pub expires_at: Instant,
    /// A picture from before a reload must not show what that has made private.
    scene: SceneSettings,
}

/// Clones share their pictures.
#[derive(Clone, Default)]
pub struct ViewCache {
    views: Arc<parking_lot::Mutex<HashMap<(CameraId, ViewFormat), CachedView>>>,
    /// Whoever makes a picture holds this.
    making: Arc<Mutex<()>>,
}

impl ViewCache {
    pub async fn get(&self, status: &StatusReader, camera: CameraId, format: ViewFormat) -> Option<CachedView> {
        let key = (camera, format);
        if !status.is_camera_running(camera) {
            return None;
        }
        if let Some(cached) = self.find(status, &key) {
            return Some(cached);
        }
        let making = self.making.clone().lock_owned().await;
        // Another viewer may have had it made meanwhile.
        if let Some(cached) = self.find(status, &key) {
            return Some(cached);
        }
        let status = status.clone();
        let views = self.views.clone();
        // The lock goes along, so that a client that hangs up cannot have two encoded at once.
        let encoding = tokio::task::spawn_blocking(move || {
            let _making = making;
            let model = if let ViewFormat::ForThePage { model } = &key.1 { model.as_deref() } else { None };
            let view = status.view(camera, model)?;
            let scene = view.scene.clone();
            let start = Instant::now();
            // This thread keeps its own priority, since its next work may hold a lock that the models need.
            let view = crate::util::priority::at_low_priority(|| encode(view, &key.1));
            let reuse = (start.elapsed() * REUSE_FACTOR).clamp(MIN_REUSE, MAX_REUSE);
            // Those who have waited for it must find it, however long it took.
            let cached = CachedView { view, expires_at: (start + reuse).max(Instant::now() + MIN_REUSE / 2), scene };
            views.lock().insert(key, cached.clone());
            Some(cached)
        });
        encoding.await.ok()?
    }

    fn find(&self, status: &StatusReader, key: &(CameraId, ViewFormat)) -> Option<CachedView> {
        let scene = status.scene(key.0)?;
        let mut views = self.views.lock();
        views.retain(|_, cached| Instant::now() < cached.expires_at);
        views.get(key).filter(|cached| cached.scene == scene).cloned()
    }
}

fn encode(view: View, format: &ViewFormat) -> EncodedView {
    let View { captured, mask, scene, places, findings, detectors, tilings } = view;
    let plain = Drawing::of(&captured.frame, &mask);
    let all_findings: Vec<&Findings> = findings.iter().map(|(_, findings)| &**findings).collect();
    let jpeg = |drawing: Drawing, longest, quality| to_jpeg(&drawing.render(longest), quality);
    match format {
        ViewFormat::Drawn => EncodedView::Jpeg(jpeg(Drawing { findings: &all_findings, ..plain }, 1920, 80).into()),
        ViewFormat::ForTheStream => {
            EncodedView::Jpeg(jpeg(Drawing { findings: &all_findings, places: &places, ..plain }, 1280, 72).into())
        }
        ViewFormat::ForThePage { .. } => {
            let boxes = findings.iter().map(|(model, findings)| (model.clone(), json!(findings.detections())));
            let fields = json!({
                "size": captured.stamp.size,
                "detectors": detectors,
                "boxes": boxes.collect::<Map<_, _>>(),
                "tilings": tilings,
                "privacy": scene.privacy,
                "blur": scene.blur,
                "wholly_blurred": mask.blur == Blur::Everything,
                "ground": scene.ground.map(|ground| json!({"picture": ground.picture, "metres": ground.metres})),
                "jpeg": STANDARD.encode(jpeg(plain, 800, 72)),
            });
            EncodedView::ForThePage(Arc::new(PageView { taken: captured.stamp.at, fields }))
        }
    }
}
