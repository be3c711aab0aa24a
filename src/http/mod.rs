//! The HTTP server: the page, the status, the metrics, the history, the stream, and the routes of `serving`.

mod access;
mod connections;
mod events;
mod metrics;
mod mjpeg;
mod origin;
mod page;
mod pictures;
mod routes;
mod server;
mod stream;

pub use server::{Server, check_port};
