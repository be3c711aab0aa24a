//! Model threads and the submitter: drives `schedule` with a real clock.

mod appliance;
mod forecast;
mod lineup;
mod messages;
mod network;
mod runner;
mod settings;
mod statistics;
mod submitter;

pub use appliance::{Appliance, Observer};
pub use forecast::{Forecast, Mode};
pub use lineup::{Costs, Lineup};
pub use messages::{Identity, Report, ResultMessage, Sink, TurnSpan, rounded};
pub use network::{Network, Workshop, check_model};
pub use settings::{ModelSettings, Settings};
pub use statistics::{ModelStatus, Status};
