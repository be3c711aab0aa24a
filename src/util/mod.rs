//! Small helpers that know nothing of models or cameras, and that any folder may use.

pub mod activity;
pub mod backoff;
pub mod blocking;
pub mod build_id;
pub mod child;
pub mod cpu_time;
pub mod crypto;
pub mod file_stamp;
#[allow(unsafe_code)]
pub mod heap;
pub mod json;
pub mod priority;
pub mod private;
pub mod progress;
pub mod queue;
pub mod secret;
pub mod spare_file;
pub mod spelling;
pub mod sqlite;
pub mod state_file;
pub mod state_folder;
pub mod stdio;
pub mod stop;
pub mod supervisor;
pub mod tls;
pub mod wall_clock;
