//! The broker, the page, Frigate, the history and telemetry: started, changed and ended. What does not change is left alone.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::task::JoinHandle;

use super::destinations::{Destinations, LocalOutputs};
use super::filter::Publish;
use super::frigate::{Frigate, FrigateSettings};
use super::history::{HistorySettings, SpoolRoom};
use super::home_assistant::HomeAssistant;
use super::http::{HttpSettings, Listening, Server};
use super::live::Live;
use super::mqtt::{Mqtt, MqttSettings};
use super::sensing::{Listeners, Sensing};
use crate::error::{Context, Result};
use crate::pipeline::{Handles, Sink};
use crate::telemetry::TelemetrySettings;
use crate::util::supervisor::{Supervisor, Thread};

/// How long what is still queued may take to leave, at the end or for a broker that is being replaced.
const LAST_WORDS: Duration = Duration::from_millis(1000);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OutletSettings {
    pub mqtt: Option<MqttSettings>,
    /// By model. Those that are not here publish all their results.
    pub publish: BTreeMap<String, Publish>,
    pub http: Option<HttpSettings>,
    pub frigate: Vec<FrigateSettings>,
    pub history: Option<HistorySettings>,
    pub telemetry: TelemetrySettings,
}

pub struct Outlets {
    destinations: Arc<Destinations>,
    device: String,
    /// For the spool.
    state_dir: PathBuf,
    supervisor: Supervisor,
    runtime: Runtime,
    frigate: Frigate,
    /// Made by the first change.
    online: Option<Online>,
    settings: OutletSettings,
    link: Option<JoinHandle<()>>,
    sensing: Option<Sensing>,
    history_writer: Option<Thread>,
    listeners: Arc<Mutex<Listeners>>,
}

struct Online {
    live: Arc<Live>,
    server: Server,
}

/// What could be had ahead of a change, so that a port in use or an unreadable spool refuses it whole.
pub struct OutletChange {
    settings: OutletSettings,
    listening: Listening,
    mqtt: Option<Arc<Mqtt>>,
}

impl Outlets {
    /// Nothing goes online before the first change, or `expect`.
    pub fn open(outputs: &LocalOutputs, device: &str, state_dir: &Path, supervisor: &Supervisor) -> Result<Self> {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        runtime.worker_threads(1).max_blocking_threads(4).thread_name("network").enable_all();
        let runtime = runtime.build().or_fail("cannot start a thread")?;
        Ok(Self {
            destinations: Arc::new(Destinations::open(outputs, state_dir, supervisor)?),
            device: device.into(),
            state_dir: state_dir.into(),
            supervisor: supervisor.clone(),
            frigate: Frigate::new(runtime.handle().clone(), supervisor.clone()),
            runtime,
            online: None,
            settings: OutletSettings::default(),
            link: None,
            sensing: None,
            history_writer: None,
            listeners: Arc::default(),
        })
    }

    pub fn sink(&self) -> Arc<dyn Sink> {
        let destinations = self.destinations.clone();
        Arc::new(move |report| destinations.receive(report))
    }

    fn open_mqtt(&self, settings: Option<&MqttSettings>) -> Result<Option<Arc<Mqtt>>> {
        settings.map(|it| Mqtt::open(it, &self.device, &self.state_dir, &self.supervisor).map(Arc::new)).transpose()
    }

    /// For before the models of a change are loaded, which can take minutes: Frigate gives up for good
    /// on a detector that does not answer within 30 s. Either the change or `give_up` must follow.
    pub fn expect(&mut self, settings: &OutletSettings) -> Result<()> {
        self.frigate.add(&settings.frigate)
    }

    /// Listens again where it did before `expect` and `prepare`.
    pub fn give_up(&mut self) -> Result<()> {
        self.frigate.set(&self.settings.frigate)?;
        let Some(Online { server, .. }) = &mut self.online else { return Ok(()) };
        let listening = Listening::prepare(self.settings.http.as_ref(), Some(server))?;
        server.change(listening)
    }

    /// Takes every port of the change. Either the change or `give_up` must follow.
    pub fn prepare(&mut self, settings: &OutletSettings) -> Result<OutletChange> {
        self.frigate.add_in_place_of_colliding(&settings.frigate)?;
        let server = self.online.as_mut().map(|online| &mut online.server);
        let listening = Listening::prepare(settings.http.as_ref(), server)?;
        // A link that is running must let go of the spool first.
        let mqtt = self.open_mqtt(settings.mqtt.as_ref().filter(|_| self.settings.mqtt.is_none()))?;
        Ok(OutletChange { settings: settings.clone(), listening, mqtt })
    }

    /// Has results go to the broker of the change from now on, and those of a new model too.
    pub fn redirect(&mut self, change: &mut OutletChange) -> Result<()> {
        self.configure_history(&change.settings)?;
        self.destinations.filter.set(&change.settings.publish);
        if change.settings.mqtt == self.settings.mqtt {
            return Ok(());
        }
        if let Some(old) = self.destinations.broker.begin_change() {
            old.close();
            self.end_link(&old, Instant::now() + LAST_WORDS);
            change.mqtt = self.open_mqtt(change.settings.mqtt.as_ref())?;
        }
        self.listeners.lock().home_assistant =
            change.settings.mqtt.as_ref().and_then(|mqtt| HomeAssistant::new(mqtt, &self.device, &self.state_dir));
        self.destinations.broker.end_change(change.mqtt.clone());
        Ok(())
    }

    fn configure_history(&mut self, settings: &OutletSettings) -> Result<()> {
        let history = self.destinations.history.clone();
        let spool =
            |mqtt: &MqttSettings| SpoolRoom { path: self.state_dir.join("spool.sqlite"), limit: mqtt.spool_limit };
        history.configure(settings.history.clone(), settings.mqtt.as_ref().map(spool));
        if self.history_writer.is_none() {
            self.history_writer = Some(self.supervisor.spawn("history", move || {
                history.run();
                Ok(())
            })?);
        }
        Ok(())
    }

    /// After `redirect`: goes online as the change has it.
    pub fn commit(&mut self, change: OutletChange, handles: &Handles) -> Result<()> {
        let OutletChange { settings, listening, mqtt } = change;
        let online = self.online.get_or_insert_with(|| {
            let live = Arc::new(Live::new(handles.clone(), self.destinations.clone()));
            Online { server: Server::new(live.clone(), self.runtime.handle().clone(), self.supervisor.clone()), live }
        });
        self.frigate.serve_from(&handles.serving);
        self.frigate.set(&settings.frigate)?;
        online.server.change(listening)?;

        let _inside = self.runtime.enter();
        if let Some(mqtt) = mqtt {
            self.link = Some(self.supervisor.spawn_task("MQTT", mqtt.keep_connected(handles.clone())));
        }
        if let Some(outdated) = self.sensing.take_if(|_| settings.telemetry != self.settings.telemetry) {
            outdated.stop.request();
        }
        if self.sensing.is_none() {
            let (live, listeners) = (online.live.clone(), self.listeners.clone());
            self.sensing = Some(Sensing::start(&settings.telemetry, live, listeners, &self.supervisor)?);
        }
        self.settings = settings;
        Ok(())
    }

    /// After `close`. What has not left by the deadline goes into the spool.
    fn end_link(&mut self, mqtt: &Mqtt, deadline: Instant) {
        if let Some(mut link) = self.link.take() {
            self.runtime.block_on(async { tokio::time::timeout_at(deadline.into(), &mut link).await.ok() });
            link.abort();
        }
        mqtt.store_the_rest();
    }

    pub fn finish(mut self) -> Result<()> {
        let (deadline, sensing, mqtt) =
            (Instant::now() + LAST_WORDS, self.sensing.take(), self.destinations.broker.current());
        if let Some(sensing) = &sensing {
            sensing.stop.request();
        }
        if let Some(mqtt) = &mqtt {
            mqtt.close();
        }
        self.destinations.history.close();
        let written = self.destinations.finish_writing(deadline);
        if let Some(mqtt) = &mqtt {
            self.end_link(mqtt, deadline);
        }
        // No sensor, disk or name lookup that hangs may hold up the exit.
        let threads = || sensing.iter().map(|sensing| &sensing.thread).chain(&self.history_writer);
        while threads().any(|thread| !thread.is_finished()) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
        self.runtime.shutdown_timeout(Duration::from_millis(200));
        written
    }
}
