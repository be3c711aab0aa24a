//! Encodes a camera's picture when it is asked for: one at a time, at a low priority, and once
//! for all who watch.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use serde_json::{Map, json};
use tokio::sync::Mutex;

use crate::pipeline::{Observer, View};
use crate::vision::{draw, to_jpeg};

const SHORTEST_REUSE: Duration = Duration::from_millis(200);
/// A picture is used for this many times as long as it took, which bounds its share of a core.
const REUSE_FACTOR: u32 = 8;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Form {
    /// With its boxes drawn in.
    Drawn,
    /// Smaller, in JSON beside its findings, which the page draws itself.
    ForThePage,
}

type Kept = HashMap<(usize, Form), (Instant, Bytes)>;

#[derive(Default)]
pub struct Pictures(Arc<Mutex<Kept>>);

impl Pictures {
    pub async fn get(&self, observer: &Observer, camera: usize, form: Form) -> Option<Bytes> {
        let mut kept = self.0.clone().lock_owned().await;
        if let Some((_, bytes)) = kept.get(&(camera, form)).filter(|(until, _)| Instant::now() < *until) {
            return Some(bytes.clone());
        }
        let observer = observer.clone();
        // The lock goes along, so that a client that hangs up cannot have two encoded at once.
        let encoding = tokio::task::spawn_blocking(move || {
            rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10).ok();
            let start = Instant::now();
            let bytes = Bytes::from(encode(&observer.view(camera)?, form));
            let reuse = (start.elapsed() * REUSE_FACTOR).clamp(SHORTEST_REUSE, Duration::from_secs(2));
            kept.insert((camera, form), (start + reuse, bytes.clone()));
            Some(bytes)
        });
        encoding.await.ok()?
    }
}

fn encode(View { captured, findings }: &View, form: Form) -> Vec<u8> {
    if form == Form::Drawn {
        return to_jpeg(&draw(&captured.frame, findings.iter().map(|(_, findings)| &**findings), 1920), 80);
    }
    let boxes = findings.iter().map(|(model, findings)| (model.to_string(), json!(findings.detections())));
    let jpeg = STANDARD.encode(to_jpeg(&draw(&captured.frame, [], 800), 72));
    json!({"size": captured.stamp.size, "boxes": boxes.collect::<Map<_, _>>(), "jpeg": jpeg}).to_string().into()
}
