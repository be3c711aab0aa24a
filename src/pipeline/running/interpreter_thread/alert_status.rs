//! Shows a model's alerts in the status.

use std::collections::BTreeMap;

use super::InterpreterThread;
use crate::pipeline::messages::{Event, PendingEvent};
use crate::pipeline::running::status::AlertStatus;
use crate::vision::Happening;

impl InterpreterThread<'_> {
    /// `events` are about to be published. An alert keeps its count through a reload.
    pub(super) fn show_alerts(&self, events: &[PendingEvent]) {
        let model = &self.configuration.model.spec;
        let mut shown = self.board.alerts.lock();
        let mut statuses = BTreeMap::new();
        for alert in model.alerts() {
            let active = model.cameras.iter().map(|camera| self.interpreter.active_alerts(camera, &alert.name)).sum();
            let status = AlertStatus {
                model: model.name.clone(),
                trigger: alert.trigger.key(),
                active: alert.trigger.has_an_end().then_some(active),
                ..shown.remove(&alert.name).unwrap_or_default()
            };
            statuses.insert(alert.name.clone(), status);
        }
        for pending in events {
            if let Event::Track(event) = &pending.event
                && let Happening::Alert(fields) = &event.occurrence.happening
                && let Some(status) = statuses.get_mut(&fields.alert)
            {
                status.count += 1;
                status.last = Some(self.shared.identity.header("event", pending.time).time);
            }
        }
        *shown = statuses;
    }
}
