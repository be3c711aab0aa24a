//! The release binary, used as its user would.

mod appliance;
mod bad_input;
mod cameras;
mod commands;
mod crashes;
mod delivery;
mod devices;
mod files;
mod http;
mod hub;
mod limits;
mod manual;
mod memory;
mod planning;
mod reference;
mod shipping;
mod soak;
mod sources;
mod staying_up;
mod support;
mod telemetry;
mod tensorrt;
mod tracking;
mod v4l2;
