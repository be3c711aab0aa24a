//! From a `Spec` to running models. `loading` makes a deployment of it, `dispatch` decides what runs
//! when, and `running` has the threads and the real clock.

mod alert_spec;
mod blur_history;
mod cpu_budget;
mod dispatch;
mod facts;
mod forecast;
mod interpretation;
mod interpreter;
mod item;
mod loading;
mod memory;
mod messages;
mod offline;
mod running;
mod selftest;
mod spec;

pub use alert_spec::{AlertSite, AlertSpec, AttributeFilter, Hours, Trigger};
pub use blur_history::MAX_BLUR_GAP;
pub use cpu_budget::{CameraDecoding, CpuBudget};
pub use facts::{FoundInput, ModelFacts};
pub use forecast::{Forecast, Sharing, SimulatedRun};
pub use interpretation::{Interpretation, check_file};
pub use loading::{Alone, Costs, Draft, First, Loader, ProofState};
pub use memory::{Amount, CameraMemory, MemoryLimit, MemoryReport};
#[cfg(test)]
pub use messages::Identity;
pub use messages::{Event, EventMessage, Header, Report, ResultMessage, Sink, TurnSpan, redate};
pub use offline::{Offline, OfflineInput};
pub use running::clients::{ClientCall, Denial, Host, QueueSlot, Reason, ServedModel, ServedModels};
pub use running::{
    AlertStatus, CameraFigures, Change, Command, ConfigDigests, DayCounts, Ending, FrameInput, FrigateStatus, Handles,
    Histogram, ModelStatus, Pipeline, ServeStatus, Status, StatusReader, View,
};
pub use selftest::Selftest;
pub use spec::{
    Cascade, EngineSpec, FPS_RANGE, MIN_FPS_FOR_LINES, ModelSpec, PerCamera, PlaceSpec, SceneSettings, Serving, Spec,
    Tracking,
};
