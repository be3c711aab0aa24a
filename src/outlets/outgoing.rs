//! A report on its way to the outlets.

use std::cell::OnceCell;
use std::sync::Arc;

use serde::Serialize;

use crate::pipeline::{Event, EventMessage, Report};
use crate::util::json::to_json;
use crate::vision::{Happening, PlaceName};

pub struct Outgoing {
    pub report: Report,
    json: OnceCell<Option<Arc<str>>>,
}

impl Outgoing {
    pub fn new(report: Report) -> Self {
        Self { report, json: OnceCell::new() }
    }

    /// Returns a result or an event as it is published. The text is made for the first outlet that asks, and
    /// the others share it. A turn has none.
    pub fn json(&self) -> Option<Arc<str>> {
        let make = || match &self.report {
            Report::Result { message, .. } => Some(to_json(message).into()),
            Report::Event(message) => Some(to_json(message).into()),
            Report::Turn(_) => None,
        };
        self.json.get_or_init(make).clone()
    }
}

/// What a reader that has fallen behind gets in place of the messages that it has lost.
pub fn dropped_notice(count: u64) -> String {
    serde_json::json!({"type": "dropped", "count": count}).to_string()
}

/// An event that has been parted from its snapshot, for an outlet that stores the two apart.
#[derive(Clone, Debug)]
pub struct BareEvent(pub(super) Box<EventMessage>);

impl BareEvent {
    /// Also returns the snapshot, in base64. Returns `None` if the event has none.
    pub fn split(message: &EventMessage) -> Option<(Self, &str)> {
        let Event::Track(event) = &message.event else { return None };
        let snapshot = event.snapshot.as_deref()?;
        let mut bare = message.clone();
        if let Event::Track(event) = &mut bare.event {
            event.snapshot = None;
        }
        Some((Self(Box::new(bare)), snapshot))
    }

    pub fn json(&self) -> Arc<str> {
        to_json(&self.0).into()
    }

    /// Returns the event with `snapshot_error`, which says why the snapshot is missing.
    pub fn json_with_error(&self, cause: &str) -> Arc<str> {
        #[derive(Serialize)]
        struct WithError<'a> {
            #[serde(flatten)]
            event: &'a EventMessage,
            snapshot_error: &'a str,
        }
        to_json(&WithError { event: &self.0, snapshot_error: cause }).into()
    }
}

/// The published fields by which an event is looked up.
pub struct EventKind<'a> {
    pub name: &'static str,
    pub model: Option<&'a str>,
    pub camera: Option<&'a str>,
    pub label: Option<&'a str>,
    /// The name of a zone or a line.
    pub place: Option<&'a str>,
}

impl<'a> EventKind<'a> {
    pub fn of(event: &'a Event) -> Self {
        let named = |name| Self { name, model: event.model(), camera: None, label: None, place: None };
        let on_camera = |name, camera: Option<&'a str>| Self { camera, ..named(name) };
        match event {
            Event::CameraLost { camera, .. } => on_camera("camera_lost", Some(camera)),
            Event::CameraBack { camera } => on_camera("camera_back", Some(camera)),
            Event::CameraImpaired { camera, .. } => on_camera("camera_impaired", Some(camera)),
            Event::CameraClear { camera } => on_camera("camera_clear", Some(camera)),
            Event::CameraEnded { camera } => on_camera("camera_ended", Some(camera)),
            Event::RateLowered(rate) => on_camera("rate_lowered", rate.camera.as_deref()),
            Event::RateRaised(rate) => on_camera("rate_raised", rate.camera.as_deref()),
            Event::RateRestored(rate) => on_camera("rate_restored", rate.camera.as_deref()),
            Event::RateShort { rate, .. } => on_camera("rate_short", rate.camera.as_deref()),
            Event::RateMet(rate) => on_camera("rate_met", rate.camera.as_deref()),
            Event::Reloaded { .. } => named("reloaded"),
            Event::ReloadFailed { .. } => named("reload_failed"),
            Event::Throttled { .. } => named("throttled"),
            Event::ThrottleEnded => named("throttle_ended"),
            Event::ModelFailed { .. } => named("model_failed"),
            Event::ModelBack { .. } => named("model_back"),
            Event::Failure { .. } => named("failure"),
            Event::Track(track) => Self {
                label: match &track.occurrence.happening {
                    Happening::ZoneLeave { entered_as: Some(label), .. } => Some(label),
                    _ => Some(&track.occurrence.detection.class.label),
                },
                place: match &track.occurrence.happening {
                    Happening::ZoneEnter { zone, .. } | Happening::ZoneLeave { zone, .. } => Some(zone),
                    Happening::LineCross { line, .. } => Some(line),
                    Happening::Alert(alert) | Happening::AlertEnded(alert) => alert.place.as_ref().map(PlaceName::name),
                    Happening::TrackStart | Happening::TrackEnd { .. } => None,
                },
                ..on_camera(track.occurrence.happening.name(), Some(&track.camera))
            },
        }
    }
}
