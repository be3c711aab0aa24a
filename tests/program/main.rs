//! The release binary, used as its user would.

mod appliance;
mod bad_input;
mod cameras;
mod hub;
mod planning;
mod reference;
mod sources;
mod support;
mod tensorrt;
mod v4l2;
