//! Tells an event that a receiver will never take from a receiver that refuses everything for a while. The first must
//! not hold up the events behind it, and the second must lose none. Events go by their numbers in the outbox.

/// Later events are tried only once the oldest has been refused in this many rounds, so a short fault changes no order.
const ROUNDS_BEFORE_PASSING_OVER: u32 = 4;
/// A receiver that refuses everything gets this many more requests in a round.
const MAX_TRIES_IN_A_ROUND: u32 = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    /// The round is over, and the next begins with the oldest event after a pause.
    Wait,
    PassOver,
    GiveUp,
}

#[derive(Default)]
pub struct Refusals {
    /// The oldest event has been refused in this many rounds in a row.
    rounds: u32,
    /// Every event up to this one has been refused since the last delivery.
    refused_up_to: u64,
    /// This many have been refused in this round.
    tries: u32,
    /// This one has been delivered in this round, so the receiver works.
    delivered: u64,
}

impl Refusals {
    pub fn begin_round(&mut self) {
        self.tries = 0;
        self.delivered = 0;
    }

    /// After the oldest event, a round goes on with those that have not been tried yet.
    pub fn skips(&self, event: u64) -> bool {
        self.tries > 0 && event <= self.refused_up_to
    }

    pub fn note_delivery(&mut self, event: u64) {
        *self = Self { delivered: self.delivered.max(event), ..Self::default() };
    }

    pub fn note_refusal(&mut self, event: u64, newest: u64) -> Step {
        if event < self.delivered {
            return Step::GiveUp;
        }
        if self.tries == 0 {
            self.rounds = self.rounds.saturating_add(1);
        }
        self.tries += 1;
        self.refused_up_to = self.refused_up_to.max(event);
        let has_more_to_try = self.refused_up_to < newest && self.tries <= MAX_TRIES_IN_A_ROUND;
        if self.rounds >= ROUNDS_BEFORE_PASSING_OVER && has_more_to_try { Step::PassOver } else { Step::Wait }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Sends the events from 1 to `newest` for 20 rounds, as the sender does. `takes` gets the number of the request and
    /// that of the event. Returns those that were delivered, in order, and those that still wait.
    fn send(newest: u64, takes: impl Fn(usize, u64) -> bool) -> [Vec<u64>; 2] {
        let mut refusals = Refusals::default();
        let mut waiting: Vec<u64> = (1..=newest).collect();
        let mut delivered = Vec::new();
        let mut requests = 0..;
        for _ in 0..20 {
            refusals.begin_round();
            let mut index = 0;
            while let Some(&event) = waiting.get(index) {
                if refusals.skips(event) {
                    index += 1;
                } else if takes(requests.next().unwrap(), event) {
                    refusals.note_delivery(event);
                    delivered.push(waiting.remove(index));
                    index = 0;
                } else {
                    match refusals.note_refusal(event, newest) {
                        Step::Wait => break,
                        Step::PassOver => index += 1,
                        Step::GiveUp => drop(waiting.remove(index)),
                    }
                }
            }
        }
        [delivered, waiting]
    }

    #[test]
    fn a_receiver_that_refuses_for_a_while_loses_nothing_and_any_run_of_bad_events_is_got_past() {
        assert_eq!(send(5, |_, _| false), [vec![], vec![1, 2, 3, 4, 5]]);
        assert_eq!(send(5, |request, _| request >= 3), [vec![1, 2, 3, 4, 5], vec![]]);
        assert_eq!(send(5, |request, _| request >= 6), [vec![4, 1, 2, 3, 5], vec![]]);
        assert_eq!(send(52, |_, event| event > 50), [vec![51, 52], vec![]]);
    }
}
