//! From settings to running models: reads, places, measures and loads them, and then drives
//! `schedule` with a real clock.

mod deadline;
mod drift;
mod forecast;
mod lineup;
mod memory;
mod messages;
mod network;
mod runner;
mod running;
mod selftest;
mod settings;
mod workshop;

pub use forecast::{Forecast, Mode};
pub use lineup::{Costs, Lineup};
pub use memory::{Amount, MemoryLimit, MemoryReport, mebibytes};
pub use messages::{Header, Identity, Report, ResultMessage, Sink, TurnSpan, rounded};
pub use network::{Network, check_model};
pub use running::{Appliance, Change, Histogram, ModelStatus, Observer, Status, View};
pub use selftest::Selftest;
pub use settings::{Feed, ModelSettings, PlaceSettings, Settings, Tracking};
pub use workshop::Workshop;
