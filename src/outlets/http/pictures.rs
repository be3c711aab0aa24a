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

use crate::pipeline::{StatusReader, View, rounded};
use crate::schedule::CameraId;
use crate::vision::{draw, to_jpeg};

const MIN_REUSE: Duration = Duration::from_millis(200);
/// A picture is used for this many times as long as it took, which bounds its share of a core.
const REUSE_FACTOR: u32 = 8;

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Form {
    /// With its boxes drawn in.
    Drawn,
    /// Smaller, in JSON beside its findings, which the page draws itself.
    ForThePage { model: Option<String> },
}

#[derive(Clone)]
pub enum Picture {
    Drawn(Bytes),
    ForThePage(Arc<PagePicture>),
}

pub struct PagePicture {
    taken: Instant,
    fields: Value,
}

impl PagePicture {
    /// With its age at this moment.
    pub fn to_json(&self) -> String {
        let mut fields = self.fields.clone();
        fields["age_s"] = rounded(self.taken.elapsed().as_secs_f64()).into();
        fields.to_string()
    }
}

type Kept = HashMap<(CameraId, Form), (Instant, Picture)>;

#[derive(Default)]
pub struct Pictures(Arc<Mutex<Kept>>);

impl Pictures {
    pub async fn get(&self, observer: &StatusReader, camera: CameraId, form: Form) -> Option<Picture> {
        let mut kept = self.0.clone().lock_owned().await;
        if !observer.is_camera_running(camera) {
            return None;
        }
        kept.retain(|_, (until, _)| Instant::now() < *until);
        if let Some((_, picture)) = kept.get(&(camera, form.clone())) {
            return Some(picture.clone());
        }
        let observer = observer.clone();
        // The lock goes along, so that a client that hangs up cannot have two encoded at once.
        let encoding = tokio::task::spawn_blocking(move || {
            crate::util::priority::lower_this_thread();
            let model = if let Form::ForThePage { model } = &form { model.as_deref() } else { None };
            let (view, start) = (observer.view(camera, model)?, Instant::now());
            let picture = encode(view, &form);
            let reuse = (start.elapsed() * REUSE_FACTOR).clamp(MIN_REUSE, Duration::from_secs(2));
            kept.insert((camera, form), (start + reuse, picture.clone()));
            Some(picture)
        });
        encoding.await.ok()?
    }
}

fn encode(View { captured, findings, detectors }: View, form: &Form) -> Picture {
    if *form == Form::Drawn {
        let drawn = draw(&captured.frame, findings.iter().map(|(_, findings)| &**findings), 1920);
        return Picture::Drawn(to_jpeg(&drawn, 80).into());
    }
    let boxes = findings.into_iter().map(|(model, findings)| (model, json!(findings.detections())));
    let jpeg = STANDARD.encode(to_jpeg(&draw(&captured.frame, [], 800), 72));
    let fields = json!({"size": captured.stamp.size, "detectors": detectors, "boxes": boxes.collect::<Map<_, _>>(), "jpeg": jpeg});
    Picture::ForThePage(Arc::new(PagePicture { taken: captured.stamp.at, fields }))
}
