//! What is done about messages that the broker has refused. A refusal holds up the message's own topic until the
//! broker takes it, and the messages stay in the outbox meanwhile. Time is an argument.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::client::{Refusal, RefusalKind};
use super::publication::Publication;
use crate::outlets::outbox::MessageId;
use crate::util::backoff::Backoff;

/// A refusal that may be an accident must come this often in a row before any other message may overtake.
const TRIES: u32 = 3;
const MAX_QUOTA_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
const MAX_UNCLEAR_BACKOFF: Duration = Duration::from_secs(60);
/// A try that costs the connection also makes the broker publish the last will.
const MAX_COSTLY_BACKOFF: Duration = Duration::from_secs(10 * 60);
/// Messages that have been passed over are tried again after this long, and then after four times as long each time.
const FIRST_PASSED_OVER_FOR: Duration = Duration::from_secs(10);
const MAX_PASSED_OVER_FOR: Duration = Duration::from_secs(3600);
const MAX_PASSED_OVER: usize = 1024;
/// A quota refuses now and then, so its cause is shown for a while after each time.
const QUOTA_SHOWN_FOR: Duration = Duration::from_secs(10);
/// A message of up to this many bytes is not suspected of being too large.
pub const MIN_SUSPECT_BYTES: usize = 1024;

/// A refusal, and what else is known about it.
pub struct Evidence {
    pub refusal: Refusal,
    pub has_cost_connection: bool,
    /// The size of the payload as it was sent, if that is larger than any that the broker has taken.
    pub untried_bytes: Option<usize>,
}

/// A topic on which nothing is sent but its first refused message, now and then.
struct Hold {
    /// `None` while the next of the topic's messages is to take its place.
    first: Option<Publication>,
    /// `None` while `first` is on its way.
    retry_at: Option<Instant>,
    backoff: Backoff,
    max_backoff: Duration,
    tries: u32,
    /// Size is then not the cause, so no event is to lose its snapshot.
    refuses_small_messages: bool,
    cause: String,
}

#[derive(Default)]
pub struct Refusals {
    /// These two are by topic.
    holds: BTreeMap<String, Hold>,
    /// The size from which messages are refused with no clear reason.
    suspect_bytes: BTreeMap<String, usize>,
    /// Single messages that are refused with no clear reason. They stay in the outbox.
    passed_over: BTreeSet<MessageId>,
    /// Why messages are passed over, and until when.
    passing_over: Option<(String, Instant)>,
    /// How long they were last passed over for, and until when.
    last_passed_over: Option<(Duration, Instant)>,
    quota: Option<(String, Instant)>,
}

impl Refusals {
    /// Returns the message from which the outbox must be read again, if any.
    pub fn note_refused(&mut self, publication: Publication, evidence: &Evidence, now: Instant) -> Option<MessageId> {
        let topic = publication.message.topic.clone();
        let cause = explain(&topic, evidence);
        let kind = evidence.refusal.kind;
        if kind == RefusalKind::Quota {
            self.quota = Some((cause.clone(), now + QUOTA_SHOWN_FOR));
        }
        let max_backoff = match kind {
            RefusalKind::Quota if evidence.has_cost_connection => MAX_BACKOFF,
            RefusalKind::Quota => MAX_QUOTA_BACKOFF,
            _ if evidence.has_cost_connection => MAX_COSTLY_BACKOFF,
            RefusalKind::Unclear => MAX_UNCLEAR_BACKOFF,
            _ => MAX_BACKOFF,
        };
        let hold = self.holds.entry(topic.clone()).or_insert_with(|| Hold {
            first: None,
            retry_at: None,
            backoff: Backoff::up_to(max_backoff),
            max_backoff,
            tries: 0,
            refuses_small_messages: false,
            cause: String::new(),
        });
        let is_behind_first = hold.first.is_some() && hold.retry_at.is_some();
        if is_behind_first {
            // Answers may come in any order, and the topic must start again from its oldest message.
            hold.first = hold.first.take().into_iter().chain([publication]).min_by_key(Publication::id);
            return None;
        }
        let is_same_message = hold.first.as_ref().is_some_and(|first| first.role == publication.role);
        let id = publication.id();
        if hold.max_backoff != max_backoff {
            hold.backoff = Backoff::up_to(max_backoff);
            hold.max_backoff = max_backoff;
        }
        hold.first = Some(publication);
        hold.retry_at = Some(now + hold.backoff.after_attempt(false));
        // Rights are not refused by accident.
        hold.tries = if kind == RefusalKind::Forbidden { TRIES } else { hold.tries + 1 };
        hold.cause = cause.clone();
        let large_bytes = evidence.untried_bytes.filter(|bytes| *bytes > MIN_SUSPECT_BYTES);
        if large_bytes.is_none() {
            hold.refuses_small_messages = true;
            self.suspect_bytes.remove(&topic);
        }
        if kind != RefusalKind::Unclear || hold.tries < TRIES || !is_same_message {
            return None;
        }

        // The fault may be this one message's, so the topic's others get their chance.
        match (large_bytes, id) {
            (Some(bytes), _) if !hold.refuses_small_messages => _ = self.suspect_bytes.insert(topic, bytes),
            (_, Some(id)) if self.passed_over.len() < MAX_PASSED_OVER => _ = self.passed_over.insert(id),
            _ => return None,
        }
        hold.first = None;
        self.pass_over_for(cause, now);
        id
    }

    fn pass_over_for(&mut self, cause: String, now: Instant) {
        let until = match (&self.passing_over, self.last_passed_over) {
            (Some((_, until)), _) => *until,
            (None, last) => {
                let recent = last.filter(|(_, until)| now < *until + MAX_PASSED_OVER_FOR);
                let time = recent.map_or(FIRST_PASSED_OVER_FOR, |(time, _)| MAX_PASSED_OVER_FOR.min(4 * time));
                self.last_passed_over = Some((time, now + time));
                now + time
            }
        };
        self.passing_over = Some((cause, until));
    }

    /// Returns whether this ends a hold, so that the topic's later messages must be read again.
    pub fn note_accepted(&mut self, publication: &Publication) -> bool {
        let topic = &publication.message.topic;
        let was_on_trial = self.holds.get(topic).is_some_and(|hold| hold.first.is_none() || hold.retry_at.is_none());
        if was_on_trial {
            self.holds.remove(topic);
        }
        was_on_trial
    }

    /// Ends the hold of a topic whose first message has been given up.
    pub fn release(&mut self, topic: &str) {
        self.holds.remove(topic);
    }

    /// A try that was on its way when the last connection ended is due again.
    pub fn start_connection(&mut self, now: Instant) {
        for hold in self.holds.values_mut() {
            hold.retry_at.get_or_insert(now);
        }
    }

    /// Returns whether the message is not to be sent now. A held topic goes on with its oldest result or event, and
    /// with its newest message of any other role.
    pub fn holds_back(&mut self, publication: &Publication) -> bool {
        if publication.id().is_some_and(|id| self.passed_over.contains(&id)) {
            return true;
        }
        let hold = self.holds.get_mut(&publication.message.topic);
        let Some(first) = hold.and_then(|hold| hold.first.as_mut()) else { return false };
        if publication.id() <= first.id() {
            *first = publication.clone();
        }
        true
    }

    pub fn has_hold(&self, topic: &str) -> bool {
        self.holds.contains_key(topic)
    }

    /// Returns the size from which that topic's messages are passed over, unless they can be shortened.
    pub fn suspect_bytes(&self, topic: &str) -> Option<usize> {
        self.suspect_bytes.get(topic).copied()
    }

    pub fn smallest_suspect_bytes(&self) -> Option<usize> {
        self.suspect_bytes.values().copied().min()
    }

    /// Returns whether everything waits, so that a refusal that passes soon disturbs no order.
    pub fn holds_all_back(&self) -> bool {
        self.holds.values().any(|hold| hold.tries < TRIES && hold.first.is_some())
    }

    pub fn next_retry_at(&self) -> Option<Instant> {
        self.holds.values().filter(|hold| hold.first.is_some()).filter_map(|hold| hold.retry_at).min()
    }

    /// Returns a held message whose next try is due.
    pub fn take_retry(&mut self, now: Instant) -> Option<Publication> {
        let is_due = |hold: &&mut Hold| hold.first.is_some() && hold.retry_at.is_some_and(|at| at <= now);
        let hold = self.holds.values_mut().find(is_due)?;
        hold.retry_at = None;
        hold.first.clone()
    }

    /// Returns whether it is time to try all that was passed over again, and if so forgets it.
    pub fn forget_passed_over(&mut self, now: Instant) -> bool {
        let is_due = self.passing_over.as_ref().is_some_and(|(_, until)| now >= *until);
        if is_due {
            self.passing_over = None;
            self.passed_over.clear();
            self.suspect_bytes.clear();
        }
        is_due
    }

    /// Returns why messages are being kept back. The cause for results and events comes first.
    pub fn cause(&self, now: Instant) -> Option<String> {
        let lasting = self.holds.values().filter(|hold| hold.tries >= TRIES);
        let hold = lasting.max_by_key(|hold| hold.first.as_ref().is_none_or(|first| first.id().is_some()));
        let mut others = [&self.passing_over, &self.quota].into_iter().flatten().filter(|(_, until)| now < *until);
        hold.map(|hold| &hold.cause).or(others.next().map(|(cause, _)| cause)).cloned()
    }
}

fn explain(topic: &str, evidence: &Evidence) -> String {
    let reason = &evidence.refusal.reason;
    match evidence.refusal.kind {
        RefusalKind::Forbidden => {
            format!("the broker refuses messages on {topic} ({reason}). Allow this client to publish there")
        }
        RefusalKind::Quota => {
            format!("the broker refuses messages beyond its quota ({reason}). Raise it, or set `max_rate` within it")
        }
        _ if evidence.untried_bytes > Some(MIN_SUSPECT_BYTES) => format!(
            "the broker refuses a large message on {topic} ({reason}). If it limits a message's size, set \
             `message_limit` a little below its limit. If not, check that this client may publish there"
        ),
        _ => format!("the broker refuses a message on {topic} ({reason}). Check that this client may publish there"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::outlets::mqtt::publication::Role;
    use crate::outlets::outbox::{Kind, Message};

    fn event(number: u64, topic: &str) -> Publication {
        let role = Role::Backlog(MessageId { kind: Kind::Event, number });
        Publication { role, message: Message::new(topic.into(), "") }
    }

    fn evidence(kind: RefusalKind, untried_bytes: Option<usize>) -> Evidence {
        Evidence { refusal: Refusal { kind, reason: "no".into() }, has_cost_connection: false, untried_bytes }
    }

    /// Refuses the message, and then as many of its retries. Returns the time after the last.
    fn refuse(refusals: &mut Refusals, first: Publication, evidence: &Evidence, retries: u32) -> Instant {
        let mut now = Instant::now();
        refusals.note_refused(first, evidence, now);
        for _ in 0..retries {
            assert!(refusals.take_retry(now).is_none());
            now = refusals.next_retry_at().unwrap();
            let retry = refusals.take_retry(now).unwrap();
            refusals.note_refused(retry, evidence, now);
        }
        now
    }

    #[test]
    fn a_forbidden_topic_waits_with_its_oldest_message_for_as_long_as_it_takes_and_holds_up_no_other() {
        let mut refusals = Refusals::default();
        let forbidden = evidence(RefusalKind::Forbidden, Some(50_000));
        let now = refuse(&mut refusals, event(7, "a"), &forbidden, 1000);
        refusals.note_refused(event(9, "a"), &forbidden, now);
        refusals.note_refused(event(6, "a"), &forbidden, now);
        assert!(refusals.holds_back(&event(5, "a")), "a new connection has brought it again");
        assert!(refusals.holds_back(&event(10, "a")) && !refusals.holds_back(&event(11, "b")));
        assert!(!refusals.holds_all_back() && refusals.suspect_bytes("a").is_none());
        assert!(refusals.cause(now).unwrap().contains("on a (no). Allow this client"));

        assert!(!refusals.note_accepted(&event(8, "a")), "it had left before the refusal came");
        let retry = refusals.take_retry(now + MAX_BACKOFF).unwrap();
        assert_eq!(retry.id(), event(5, "a").id());
        assert!(refusals.note_accepted(&retry) && !refusals.holds_back(&event(7, "a")));
        assert_eq!(refusals.cause(now), None);
    }

    #[test]
    fn a_quota_holds_everything_back_at_first_and_only_its_topic_if_it_lasts() {
        let quota = evidence(RefusalKind::Quota, None);
        for (retries, holds_all_back) in [(1, true), (2, false)] {
            let mut refusals = Refusals::default();
            let now = refuse(&mut refusals, event(1, "a"), &quota, retries);
            assert_eq!(refusals.holds_all_back(), holds_all_back);
            assert!(refusals.holds_back(&event(2, "a")) && refusals.cause(now).unwrap().contains("quota"));
        }
    }

    #[test]
    fn a_message_that_is_refused_three_times_for_no_clear_reason_is_passed_over_for_longer_and_longer() {
        let mut refusals = Refusals::default();
        let now = refuse(&mut refusals, event(1, "a"), &evidence(RefusalKind::Unclear, None), 2);
        assert!(refusals.holds_back(&event(1, "a")) && !refusals.holds_back(&event(2, "a")));
        assert!(refusals.note_accepted(&event(2, "a")) && refusals.cause(now).is_some());
        assert!(!refusals.forget_passed_over(now) && refusals.forget_passed_over(now + FIRST_PASSED_OVER_FOR));
        assert!(!refusals.holds_back(&event(1, "a")));
        let now = refuse(&mut refusals, event(1, "a"), &evidence(RefusalKind::Unclear, None), 2);
        assert_eq!([3, 4].map(|times| refusals.forget_passed_over(now + times * FIRST_PASSED_OVER_FOR)), [false, true]);
    }

    #[test]
    fn a_size_is_suspected_only_on_its_own_topic_and_only_while_small_messages_pass() {
        let mut refusals = Refusals::default();
        refuse(&mut refusals, event(1, "a"), &evidence(RefusalKind::Unclear, Some(50_000)), 2);
        assert_eq!([refusals.suspect_bytes("a"), refusals.suspect_bytes("b")], [Some(50_000), None]);
        refuse(&mut refusals, event(1, "a"), &evidence(RefusalKind::Unclear, Some(400)), 0);
        assert_eq!(refusals.suspect_bytes("a"), None);
        let now = refusals.next_retry_at().unwrap();
        let retry = refusals.take_retry(now).unwrap();
        refusals.note_refused(retry, &evidence(RefusalKind::Unclear, Some(50_000)), now);
        assert_eq!(refusals.suspect_bytes("a"), None);
    }
}
