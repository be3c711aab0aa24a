//! A client's request, from its place in the dispatcher's queue to its answer.

use std::time::Instant;

use tokio::sync::oneshot;

use super::{Configuration, Submitter};
use crate::pipeline::dispatch::{ClientAnswer, ClientRequest, Host, RequestId, Unserved};
use crate::pipeline::item::Item;
use crate::schedule::ModelId;

impl Submitter {
    /// Waits for the model's outputs. Dropping the future withdraws the request.
    pub async fn serve(
        &self,
        model: ModelId,
        host: Host,
        items: Vec<Item>,
        deadline: Instant,
    ) -> ClientAnswer<Configuration> {
        let (reply, answer) = oneshot::channel();
        let expires_at = self.since_start(deadline);
        let id = self.update(|state, now| {
            state.requests_so_far += 1;
            let id = RequestId(state.requests_so_far);
            state.replies.insert(id, reply);
            state.dispatcher.handle_request(model, ClientRequest { id, host, items, arrived_at: now, expires_at }, now);
            id
        });
        let _withdrawal = Withdrawal { submitter: self, model, id };
        answer.await.unwrap_or(Err(Unserved::Stopping))
    }
}

/// Dropping this takes a request back, unless it has been answered.
struct Withdrawal<'a> {
    submitter: &'a Submitter,
    model: ModelId,
    id: RequestId,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let open_reply = self.submitter.state.lock().replies.remove(&self.id);
        if open_reply.is_some() {
            self.submitter.update(|state, now| state.dispatcher.handle_withdrawal(self.model, self.id, now));
        }
    }
}
