//! The cameras that have been reported as impaired, and not yet as clear. They are kept in `impaired.json`, so that
//! every `camera_impaired` gets its `camera_clear`, also after a restart, and is not published twice.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::events::EventQueue;
use crate::pipeline::loading::Deployment;
use crate::pipeline::messages::Event;
use crate::util::state_folder::{StateFile, StateFolder};
use crate::vision::Impairment;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    version: u32,
    cameras: BTreeMap<String, Impairment>,
}

pub struct Impairments {
    cameras: BTreeMap<String, Impairment>,
    file: Option<Arc<StateFile>>,
}

impl Impairments {
    /// Nothing is kept without a folder.
    pub fn open(folder: Option<&StateFolder>) -> Self {
        let file = folder.map(|folder| folder.file("impaired.json"));
        Self { cameras: file.as_deref().map(read).unwrap_or_default(), file }
    }

    pub fn of(&self, camera: &str) -> Option<Impairment> {
        self.cameras.get(camera).copied()
    }

    /// Publishes, logs and stores the camera's impairment, if that is not the one that was last reported.
    pub fn report(&mut self, camera: &str, impairment: Option<Impairment>, events: &EventQueue) {
        if self.of(camera) == impairment {
            return;
        }
        if let Some(cause) = impairment {
            tracing::warn!(
                "camera {camera} is impaired ({}), so its stays are held until it is clear. {}",
                cause.name(),
                remedy(cause)
            );
            self.cameras.insert(camera.into(), cause);
            events.publish(Event::CameraImpaired { camera: camera.into(), cause });
        } else {
            tracing::info!("camera {camera} no longer counts as impaired");
            self.cameras.remove(camera);
            events.publish(Event::CameraClear { camera: camera.into() });
        }
        if let Some(file) = &self.file {
            let stored = Stored { version: VERSION, cameras: self.cameras.clone() };
            // The file reports an error itself, and is written later.
            file.write(serde_json::json!(stored).to_string().into()).ok();
        }
    }

    /// Clears the cameras that the deployment does not open, since no picture will ever do so.
    pub fn clear_closed_cameras(&mut self, deployment: &Deployment, events: &EventQueue) {
        for name in self.cameras.keys().cloned().collect::<Vec<_>>() {
            let camera = deployment.cameras.iter().find(|camera| camera.settings.name == name);
            if camera.is_none_or(|camera| !deployment.workload.cameras.contains_key(&camera.id)) {
                self.report(&name, None, events);
            }
        }
    }
}

fn remedy(cause: Impairment) -> &'static str {
    match cause {
        Impairment::Frozen => {
            "Restart the camera. If its picture is meant to stand still, leave that out of its `health`"
        }
        Impairment::Covered => "Check its lens and the light",
        Impairment::Moved => "Turn it back. If this view is right, restart tasuki or wait for 10 minutes",
    }
}

fn read(file: &StateFile) -> BTreeMap<String, Impairment> {
    let cause = match file.read() {
        Ok(None) => return BTreeMap::new(),
        Ok(Some(json)) => match serde_json::from_slice::<Stored>(&json) {
            Ok(stored) if stored.version == VERSION => return stored.cameras,
            _ => "it is damaged or from a later release".into(),
        },
        Err(error) => error.to_string(),
    };
    if let Err(error) = file.set_aside(&format!("{cause}, so a camera that was impaired gets no `camera_clear`")) {
        tracing::warn!("{error}");
    }
    BTreeMap::new()
}
