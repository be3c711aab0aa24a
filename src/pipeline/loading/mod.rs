//! Reads, places, measures, cuts and loads the models of a `Spec`, beside any that are running.

mod content;
mod deadline;
mod deployment;
mod devices;
mod draft;
mod engine;
mod engine_loader;
mod loader;
mod proof;
mod settling;
mod turns;

pub use deadline::hang;
pub use deployment::{DeployedCamera, DeployedModel, Deployment};
pub use draft::{Draft, Running};
pub use engine::LoadedEngine;
pub use engine_loader::Costs;
pub use loader::Loader;
pub use proof::{Proof, ProofState};
pub use turns::{Alone, First, Trial, TrialTurns};
