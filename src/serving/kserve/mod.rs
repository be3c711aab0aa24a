//! The Open Inference Protocol (KServe v2) over HTTP, with the parts of Triton's own that its clients need.

mod batch;
mod data;
mod datatype;
mod description;
pub mod request;
mod response;
mod routes;
mod short_list;

pub(super) use routes::router;

/// A model has one version at a time.
const VERSION: &str = "1";
