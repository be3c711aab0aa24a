//! Events for the outlets' tests, and the proof that a new outlet needs no more than a type of its own.

use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant, UNIX_EPOCH};

use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use super::outbox::{Outbox, SpoolSettings};
use super::outlet::Commit;
use super::*;
use crate::config;
use crate::error::{Result, refuse};
use crate::pipeline::{Event, EventMessage, Handles, Identity, Loader, Pipeline, Report, Sink};
use crate::util::supervisor::Supervisor;

pub fn event(seq: usize, time_ms: i64) -> EventMessage {
    let header = Identity::new("gate").header("event", UNIX_EPOCH + Duration::from_millis(time_ms as u64));
    let event = Event::CameraLost { camera: "front".into(), reason: "it is about as long as a crossing".repeat(3) };
    EventMessage { header, seq: seq as u64, event }
}

/// Keeps events in an outbox of its own, for a receiver that the test plays.
struct Webhook {
    resources: Resources,
    outbox: OnceLock<Outbox>,
}

impl Outlet for Webhook {
    fn prepare(&self, settings: &OutletSettings) -> Result<Commit<'_>> {
        if settings.history.is_some() {
            refuse!("this outlet refuses the change, after all the others have prepared it");
        }
        let spool =
            SpoolSettings { outlet: "webhook".into(), file_name: "webhook.sqlite".into(), limit_bytes: 1 << 20 };
        let outbox = Outbox::open(&self.resources.state_dir, &spool, &self.resources.supervisor)?;
        Ok(Box::new(|_| drop(self.outbox.set(outbox))))
    }

    fn take(&self, outgoing: &Outgoing) {
        if let (Some(outbox), Report::Event(_)) = (self.outbox.get(), &outgoing.report) {
            outbox.push("events".into(), outgoing);
        }
    }

    fn wait_until_flushed(&self, taken_by: Instant, deadline: Instant) -> bool {
        self.outbox.get().is_none_or(|outbox| outbox.wait_until_flushed(taken_by, deadline))
    }

    fn add_status(&self, fields: &mut Map<String, Value>) {
        fields.insert("webhook".into(), json!(self.outbox.get().map(Outbox::status)));
    }

    fn close(&self, deadline: Instant) -> Result<()> {
        self.outbox.get().map_or(Ok(()), |outbox| outbox.close(deadline))
    }
}

fn resources(state_dir: &Path, runtime: &tokio::runtime::Runtime) -> Resources {
    Resources {
        device: "gate".into(),
        state_dir: crate::util::state_folder::StateFolder::lock(state_dir).unwrap(),
        supervisor: Supervisor::default(),
        network: runtime.handle().clone(),
        commit_lock: Arc::default(),
    }
}

/// All the outlets and a webhook, behind a pipeline that has no model.
struct Rig {
    outlets: Arc<Outlets>,
    webhook: Arc<Webhook>,
    handles: Handles,
    _pipeline: Pipeline,
    _runtime: tokio::runtime::Runtime,
}

impl Rig {
    fn open(state_dir: &Path) -> Self {
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let resources = resources(state_dir, &runtime);
        let webhook = Arc::new(Webhook { resources: resources.clone(), outbox: OnceLock::new() });
        let outlets = Arc::new(Outlets::open(&LocalOutputs::default(), Some(webhook.clone()), &resources).unwrap());
        let spec = config::defaults(Some(state_dir.into())).unwrap();
        let loader = Arc::new(Loader::open(&spec).unwrap());
        let pipeline = Pipeline::new(&spec, loader, None, outlets.clone(), &resources.supervisor).unwrap();
        Self { outlets, webhook, handles: pipeline.handles(), _pipeline: pipeline, _runtime: runtime }
    }

    fn apply(&self, settings: &OutletSettings) -> Result<()> {
        self.outlets.prepare(settings).map(|change| change.commit_before(&self.handles, || ()))
    }
}

#[test]
fn a_new_outlet_with_an_outbox_is_reloaded_flushed_shown_and_closed_with_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let rig = Rig::open(folder.path());
    let refused = OutletSettings {
        mqtt: Some(MqttSettings::new("127.0.0.1", 0, None)),
        history: Some(Default::default()),
        ..OutletSettings::default()
    };
    rig.apply(&refused).unwrap_err();
    assert_eq!(
        json!(rig.outlets.status()),
        json!({"mqtt": null, "history": null, "print_dropped": null, "webhook": null})
    );
    // An open spool is locked, so this shows that the refused change has let go of it.
    let spool = rusqlite::Connection::open(folder.path().join("spool.sqlite")).unwrap();
    spool.execute("DELETE FROM events", []).unwrap();

    rig.apply(&OutletSettings::default()).unwrap();
    rig.outlets.send(Report::Event(event(0, 0)));
    assert!(rig.outlets.wait_until_flushed(Duration::from_secs(120)));
    assert_eq!(rig.outlets.status()["webhook"]["spooled"], 1);
    rig.outlets.send(Report::Event(event(1, 0)));
    assert!(rig.outlets.close(Instant::now() + Duration::from_secs(120)).is_empty());
    drop(rig);

    let rig = Rig::open(folder.path());
    rig.apply(&OutletSettings::default()).unwrap();
    let outbox = rig.webhook.outbox.get().unwrap();
    outbox.rewind();
    let mut received = Vec::new();
    while !outbox.is_all_sent() {
        match outbox.next() {
            Some((_, message)) => {
                received.push(serde_json::from_slice::<Value>(&message.payload).unwrap()["seq"].take())
            }
            None => crate::util::blocking::wait_for(outbox.wait_for_messages()),
        }
    }
    assert_eq!(received, [0, 1]);
}

/// Has flushed what it took up to the moment that the test sets.
struct Lagging(Mutex<Instant>);

impl Outlet for Lagging {
    fn wait_until_flushed(&self, taken_by: Instant, _deadline: Instant) -> bool {
        taken_by <= *self.0.lock()
    }
}

#[test]
fn a_flush_that_is_tried_again_does_not_wait_for_reports_that_came_after_its_first_try() {
    let folder = tempfile::tempdir().unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let lagging = Arc::new(Lagging(Mutex::new(Instant::now() - Duration::from_millis(1))));
    let resources = resources(folder.path(), &runtime);
    let outlets = Outlets::open(&LocalOutputs::default(), Some(lagging.clone()), &resources).unwrap();
    assert!(!outlets.wait_until_flushed(Duration::ZERO));
    *lagging.0.lock() = Instant::now();
    std::thread::sleep(Duration::from_millis(1));
    assert!(outlets.wait_until_flushed(Duration::ZERO));
    assert!(!outlets.wait_until_flushed(Duration::ZERO), "a new flush counts from now");
}

#[test]
fn an_event_is_looked_up_by_the_fields_that_it_is_published_with() {
    let text = || "x".to_string();
    let events = [
        Event::CameraLost { camera: text(), reason: text() },
        Event::CameraBack { camera: text() },
        Event::CameraImpaired { camera: text(), cause: crate::vision::Impairment::Moved },
        Event::CameraClear { camera: text() },
        Event::CameraEnded { camera: text() },
        Event::Reloaded { changed: Vec::new(), needs_restart: Vec::new() },
        Event::ReloadFailed { reason: text() },
        Event::Throttled { reason: text() },
        Event::ThrottleEnded,
        Event::ModelFailed { model: text(), reason: text() },
        Event::ModelBack { model: text() },
        Event::Failure { reason: text() },
    ];
    for event in events {
        let EventKind { name, model, camera, label, place } = EventKind::of(&event);
        let published = ["event", "model", "camera", "label", "line"].map(|key| json!(event)[key].take());
        assert_eq!(json!([name, model, camera, label, place]), json!(published));
    }
}
