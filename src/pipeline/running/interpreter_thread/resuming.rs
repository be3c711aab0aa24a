//! Gives a model's interpreter what an earlier one of that name has left, before a restart or a reload.

use crate::pipeline::interpreter::{Interpreter, Setup};
use crate::pipeline::running::events::EventBatch;
use crate::pipeline::running::shared::Shared;
use crate::pipeline::spec::{ModelSpec, Spec};

/// Stays that `setup` has no place for end here, and their events are published.
pub fn resume_interpreter(shared: &Shared, name: &str, setup: Setup) -> Interpreter {
    let numbering = shared.numberings.lock().get(name).copied().unwrap_or_default();
    let mut interpreter = Interpreter::new(shared.identity.clone(), setup, shared.totals.stored_for(name), numbering);
    let events = interpreter.restore(&shared.totals.stays_of(name)).unwrap_or_else(|error| {
        tracing::warn!("model {name}: {error}. Whatever is in its zones now is counted again");
        Vec::new()
    });
    shared.totals.update(name, interpreter.totals(), interpreter.stays());
    shared.events.publish_batch(EventBatch { events, is_from_recording: false });
    interpreter
}

/// Ends the saved stays of the models that the first `spec` after a restart no longer has.
pub fn end_stays_of_other_models(shared: &Shared, spec: &Spec) {
    for name in shared.totals.models_with_stays().into_iter().filter(|name| spec.model(name).is_none()) {
        let with_no_camera = Setup::new(&ModelSpec { name: name.clone(), ..ModelSpec::default() }, None);
        let interpreter = resume_interpreter(shared, &name, with_no_camera);
        shared.numberings.lock().insert(name, interpreter.numbering());
    }
}
