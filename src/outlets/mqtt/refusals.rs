//! What is done about messages that the broker has refused. A refusal holds up the message's own topic until the
//! broker takes it, and the messages stay in the outbox meanwhile. Time is an argument.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::client::{Refusal, RefusalKind};
use super::passed_over::PassedOver;
use super::publication::Publication;
use crate::util::backoff::Backoff;

/// A refusal that may be an accident must come this often in a row before any other message may overtake.
const TRIES: u32 = 3;
const MAX_QUOTA_BACKOFF: Duration = Duration::from_millis(500);
const MAX_BACKOFF: Duration = Duration::from_secs(5);
const MAX_UNCLEAR_BACKOFF: Duration = Duration::from_secs(60);
/// A try that costs the connection also makes the broker publish the last will.
const MAX_COSTLY_BACKOFF: Duration = Duration::from_secs(10 * 60);
/// A quota refuses now and then, so its cause is shown for a while after each time.
const QUOTA_SHOWN_FOR: Duration = Duration::from_secs(10);
/// A message of up to this many bytes is not suspected of being too large.
pub const MIN_SUSPECT_BYTES: usize = 1024;

/// A refusal, and what else is known about it.
pub struct Evidence {
    pub refusal: Refusal,
    pub has_cost_connection: bool,
    /// These three are about the payload as it was sent.
    pub bytes: usize,
    pub is_largest_so_far: bool,
    pub has_snapshot: bool,
}

impl Evidence {
    fn max_backoff(&self) -> Duration {
        match self.refusal.kind {
            RefusalKind::Quota if self.has_cost_connection => MAX_BACKOFF,
            RefusalKind::Quota => MAX_QUOTA_BACKOFF,
            _ if self.has_cost_connection => MAX_COSTLY_BACKOFF,
            RefusalKind::Unclear => MAX_UNCLEAR_BACKOFF,
            _ => MAX_BACKOFF,
        }
    }
}

/// The message with which a held topic is tried.
enum Trial {
    Waiting {
        first: Publication,
        retry_at: Instant,
    },
    OnItsWay(Publication),
    /// The last one has been passed over, so the topic's next takes its place.
    NextMessage,
}

/// A topic on which nothing is sent but its first refused message, now and then.
struct Hold {
    trial: Trial,
    backoff: Backoff,
    max_backoff: Duration,
    /// This counts all of the hold's refusals, and the next only the latest unclear ones of one message.
    tries: u32,
    unclear_tries: u32,
    /// Size is then not the cause, so no event is to lose its snapshot.
    refuses_small_messages: bool,
    has_passed_over: bool,
    is_of_backlog: bool,
    cause: String,
}

struct QuotaRefusal {
    cause: String,
    at: Instant,
}

#[derive(Default)]
pub struct Refusals {
    /// These are by topic.
    holds: BTreeMap<String, Hold>,
    pub passed_over: PassedOver,
    last_quota_refusal: Option<QuotaRefusal>,
}

impl Refusals {
    /// Returns whether the outbox must be read again from that message on.
    pub fn note_refused(&mut self, publication: Publication, evidence: &Evidence, now: Instant) -> bool {
        let topic = publication.message.topic.clone();
        let id = publication.id();
        let cause = explain(&topic, evidence);
        let kind = evidence.refusal.kind;
        if kind == RefusalKind::Quota {
            self.last_quota_refusal = Some(QuotaRefusal { cause: cause.clone(), at: now });
        }
        if kind == RefusalKind::Unclear && !self.holds.contains_key(&topic) {
            let suspect_bytes = self.passed_over.suspect_bytes(&topic).filter(|bytes| evidence.bytes >= *bytes);
            // One that was passed over before has had its one try of this round.
            if suspect_bytes.is_some() || id.is_some_and(|id| self.passed_over.has_message(id)) {
                self.pass_over(&publication, evidence, suspect_bytes, now);
                return true;
            }
        }
        let max_backoff = evidence.max_backoff();
        let hold = self.holds.entry(topic.clone()).or_insert_with(|| Hold {
            trial: Trial::NextMessage,
            backoff: Backoff::up_to(max_backoff),
            max_backoff,
            tries: 0,
            unclear_tries: 0,
            refuses_small_messages: false,
            has_passed_over: false,
            is_of_backlog: id.is_some(),
            cause: String::new(),
        });
        if let Trial::Waiting { first, .. } = &mut hold.trial {
            // This one had left before the first refusal came. Answers may come in any order.
            if id < first.id() {
                *first = publication;
            }
            return false;
        }
        if hold.max_backoff != max_backoff {
            hold.backoff = Backoff::up_to(max_backoff);
            hold.max_backoff = max_backoff;
        }
        // Rights are not refused by accident.
        hold.tries = if kind == RefusalKind::Forbidden { TRIES } else { hold.tries + 1 };
        hold.unclear_tries = if kind == RefusalKind::Unclear { hold.unclear_tries + 1 } else { 0 };
        hold.cause = cause;
        if kind == RefusalKind::Unclear && evidence.bytes <= MIN_SUSPECT_BYTES {
            hold.refuses_small_messages = true;
            self.passed_over.remove_size(&topic);
        }
        // A size that the broker has taken before is suspected only once a second message is refused.
        let may_be_too_large = !hold.refuses_small_messages && (evidence.is_largest_so_far || hold.has_passed_over);
        let may_pass_over = may_be_too_large || id.is_some() && self.passed_over.has_room();
        if hold.unclear_tries < TRIES || !may_pass_over {
            hold.trial = Trial::Waiting { first: publication, retry_at: now + hold.backoff.after_attempt(false) };
            return false;
        }

        // The fault may be this one message's, so the topic's others get their chance.
        hold.trial = Trial::NextMessage;
        hold.unclear_tries = 0;
        hold.has_passed_over = true;
        if may_be_too_large {
            hold.backoff = Backoff::up_to(max_backoff);
        }
        self.pass_over(&publication, evidence, may_be_too_large.then_some(evidence.bytes), now);
        true
    }

    fn pass_over(
        &mut self,
        publication: &Publication,
        evidence: &Evidence,
        suspect_bytes: Option<usize>,
        now: Instant,
    ) {
        let topic = &publication.message.topic;
        let cause = explain(topic, evidence);
        let Some(id) = publication.id() else {
            return self.passed_over.add_size(topic, suspect_bytes.unwrap_or(evidence.bytes), &cause, now);
        };
        // The size gets its own try in each round, with another message, in case the fault is this one's alone.
        let was_known = self.passed_over.has_message(id);
        if let Some(bytes) = suspect_bytes
            && (evidence.has_snapshot || !was_known)
        {
            self.passed_over.add_size(topic, bytes, &cause, now);
        }
        if suspect_bytes.is_some() && evidence.has_snapshot {
            self.passed_over.remove_message(id);
        } else if was_known || self.passed_over.has_room() {
            self.passed_over.add_message(id, &cause, now);
        }
    }

    /// `bytes` is the payload's size as it was sent. Returns whether this ends a hold, so that the topic's later
    /// messages must be read again.
    pub fn note_accepted(&mut self, publication: &Publication, bytes: usize) -> bool {
        let topic = &publication.message.topic;
        if let Some(id) = publication.id() {
            self.passed_over.remove_message(id);
        }
        if self.passed_over.suspect_bytes(topic).is_some_and(|suspect_bytes| bytes >= suspect_bytes) {
            self.passed_over.remove_size(topic);
        }
        let was_on_trial = self.holds.get(topic).is_some_and(|hold| !matches!(hold.trial, Trial::Waiting { .. }));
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
            if let Trial::OnItsWay(first) = &hold.trial {
                hold.trial = Trial::Waiting { first: first.clone(), retry_at: now };
            }
        }
    }

    /// Returns whether the message is not to be sent now. A held topic goes on with its oldest result or event, and
    /// with its newest message of any other role.
    pub fn holds_back(&mut self, publication: &Publication) -> bool {
        if publication.id().is_some_and(|id| self.passed_over.skips(id)) {
            return true;
        }
        let Some(hold) = self.holds.get_mut(&publication.message.topic) else { return false };
        let (Trial::Waiting { first, .. } | Trial::OnItsWay(first)) = &mut hold.trial else { return false };
        if publication.id() < first.id() {
            hold.unclear_tries = 0;
        }
        if publication.id() <= first.id() {
            *first = publication.clone();
        }
        true
    }

    /// Returns whether the broker has refused this message, or one like it, and has not taken one since.
    pub fn is_likely_refused(&self, publication: &Publication, bytes: usize) -> bool {
        let topic = &publication.message.topic;
        self.holds.contains_key(topic)
            || publication.id().is_some_and(|id| self.passed_over.has_message(id))
            || self.passed_over.suspect_bytes(topic).is_some_and(|suspect_bytes| bytes >= suspect_bytes)
    }

    /// Returns whether everything waits, so that a refusal that passes soon disturbs no order.
    pub fn holds_all_back(&self) -> bool {
        self.holds.values().any(|hold| hold.tries < TRIES)
    }

    /// Returns when a held message, or those that are passed over, are next to be tried.
    pub fn next_retry_at(&self) -> Option<Instant> {
        let retry_at = |hold: &Hold| match hold.trial {
            Trial::Waiting { retry_at, .. } => Some(retry_at),
            _ => None,
        };
        self.holds.values().filter_map(retry_at).chain(self.passed_over.next_round_at()).min()
    }

    /// Returns a held message whose next try is due.
    pub fn take_retry(&mut self, now: Instant) -> Option<Publication> {
        for hold in self.holds.values_mut() {
            if let Trial::Waiting { first, retry_at } = &hold.trial
                && *retry_at <= now
            {
                let retry = first.clone();
                hold.trial = Trial::OnItsWay(retry.clone());
                return Some(retry);
            }
        }
        None
    }

    /// Returns why messages are being kept back. The cause for results and events comes first.
    pub fn cause(&self, now: Instant) -> Option<String> {
        let hold = self.holds.values().filter(|hold| hold.tries >= TRIES).max_by_key(|hold| hold.is_of_backlog);
        let quota = self.last_quota_refusal.as_ref().filter(|refusal| now < refusal.at + QUOTA_SHOWN_FOR);
        hold.map(|hold| &hold.cause).or(self.passed_over.cause()).or(quota.map(|refusal| &refusal.cause)).cloned()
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
        _ if evidence.bytes > MIN_SUSPECT_BYTES => format!(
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
    use crate::outlets::outbox::{Kind, Message, MessageId};

    fn event(number: u64, topic: &str) -> Publication {
        let role = Role::Backlog(MessageId { kind: Kind::Event, number });
        Publication { role, message: Message::new(topic.into(), "") }
    }

    fn evidence(kind: RefusalKind, bytes: usize) -> Evidence {
        let refusal = Refusal { kind, reason: "no".into() };
        Evidence { refusal, has_cost_connection: false, bytes, is_largest_so_far: true, has_snapshot: false }
    }

    fn large_event(kind: RefusalKind) -> Evidence {
        Evidence { has_snapshot: true, ..evidence(kind, 50_000) }
    }

    fn refuse_retry(refusals: &mut Refusals, evidence: &Evidence) -> Instant {
        let now = refusals.next_retry_at().unwrap();
        let retry = refusals.take_retry(now).unwrap();
        refusals.note_refused(retry, evidence, now);
        now
    }

    /// Refuses the message, and then as many of its retries. Returns the time after the last.
    fn refuse(refusals: &mut Refusals, first: Publication, evidence: &Evidence, retries: u32) -> Instant {
        let mut now = Instant::now();
        refusals.note_refused(first, evidence, now);
        for _ in 0..retries {
            assert!(refusals.take_retry(now).is_none());
            now = refuse_retry(refusals, evidence);
        }
        now
    }

    #[test]
    fn a_forbidden_topic_waits_with_its_oldest_message_for_as_long_as_it_takes_and_holds_up_no_other() {
        let mut refusals = Refusals::default();
        let forbidden = large_event(RefusalKind::Forbidden);
        let now = refuse(&mut refusals, event(7, "a"), &forbidden, 1000);
        refusals.note_refused(event(9, "a"), &forbidden, now);
        refusals.note_refused(event(6, "a"), &forbidden, now);
        assert!(refusals.holds_back(&event(5, "a")), "a new connection has brought it again");
        assert!(refusals.holds_back(&event(10, "a")) && !refusals.holds_back(&event(11, "b")));
        assert!(!refusals.holds_all_back() && refusals.passed_over.cause().is_none());
        assert!(refusals.cause(now).unwrap().contains("on a (no). Allow this client"));

        assert!(!refusals.note_accepted(&event(8, "a"), 400), "it had left before the refusal came");
        let retry = refusals.take_retry(now + MAX_BACKOFF).unwrap();
        assert_eq!(retry.id(), event(5, "a").id());
        assert!(refusals.note_accepted(&retry, 400) && !refusals.holds_back(&event(7, "a")));
        assert_eq!(refusals.cause(now), None);
    }

    #[test]
    fn a_quota_holds_everything_back_at_first_and_only_its_topic_if_it_lasts() {
        let quota = evidence(RefusalKind::Quota, 400);
        for (retries, holds_all_back) in [(1, true), (2, false)] {
            let mut refusals = Refusals::default();
            let now = refuse(&mut refusals, event(1, "a"), &quota, retries);
            assert_eq!(refusals.holds_all_back(), holds_all_back);
            assert!(refusals.holds_back(&event(2, "a")) && refusals.cause(now).unwrap().contains("quota"));
        }
    }

    #[test]
    fn a_message_that_is_refused_three_times_for_no_clear_reason_gets_one_try_in_each_later_round() {
        let mut refusals = Refusals::default();
        let unclear = evidence(RefusalKind::Unclear, 400);
        let mut now = refuse(&mut refusals, event(1, "a"), &unclear, 2);
        assert!(refusals.holds_back(&event(1, "a")) && !refusals.holds_back(&event(2, "a")));
        assert!(refusals.note_accepted(&event(2, "a"), 400) && refusals.cause(now).is_some());
        for seconds in [10, 40, 160, 640, 2560, 3600] {
            now += Duration::from_secs(seconds);
            assert_eq!(refusals.next_retry_at(), Some(now));
            refusals.passed_over.start_round(now);
            assert!(!refusals.holds_back(&event(1, "a")));
            refusals.note_refused(event(1, "a"), &unclear, now);
            assert!(refusals.holds_back(&event(1, "a")) && !refusals.holds_back(&event(3, "a")));
        }
        refusals.note_accepted(&event(1, "a"), 400);
        assert_eq!(refusals.cause(now), None);
    }

    #[test]
    fn a_size_is_suspected_only_on_its_own_topic_and_only_while_small_messages_pass() {
        let mut refusals = Refusals::default();
        refuse(&mut refusals, event(1, "a"), &large_event(RefusalKind::Unclear), 2);
        assert_eq!(["a", "b"].map(|topic| refusals.passed_over.skipped_bytes(topic)), [Some(50_000), None]);
        assert!(!refusals.holds_back(&event(1, "a")), "it goes without its snapshot");
        refuse(&mut refusals, event(1, "a"), &evidence(RefusalKind::Unclear, 400), 0);
        for _ in 0..2 {
            assert_eq!(refusals.passed_over.skipped_bytes("a"), None);
            refuse_retry(&mut refusals, &large_event(RefusalKind::Unclear));
        }
        assert_eq!(refusals.passed_over.skipped_bytes("a"), None);
    }

    #[test]
    fn one_hang_up_on_a_forbidden_topic_costs_no_snapshot() {
        let mut refusals = Refusals::default();
        refuse(&mut refusals, event(1, "a"), &large_event(RefusalKind::Forbidden), 5);
        refuse_retry(&mut refusals, &large_event(RefusalKind::Unclear));
        assert_eq!(refusals.passed_over.skipped_bytes("a"), None);
    }

    #[test]
    fn a_size_that_the_broker_once_took_is_suspected_at_the_second_message() {
        let mut refusals = Refusals::default();
        let known_size = Evidence { is_largest_so_far: false, ..large_event(RefusalKind::Unclear) };
        let skipped_bytes = [1, 2].map(|number| {
            refuse(&mut refusals, event(number, "a"), &known_size, 2);
            refusals.passed_over.skipped_bytes("a")
        });
        assert_eq!(skipped_bytes, [None, Some(50_000)]);
    }

    #[test]
    fn a_large_message_whose_fault_is_its_own_strands_no_other() {
        let mut refusals = Refusals::default();
        let large = evidence(RefusalKind::Unclear, 5000);
        let now = refuse(&mut refusals, event(1, "a"), &large, 2);
        refusals.note_accepted(&event(3, "a"), 400);
        refusals.passed_over.start_round(now);
        refusals.note_refused(event(1, "a"), &large, now);
        assert_eq!(refusals.passed_over.skipped_bytes("a"), None);
        refusals.note_accepted(&event(2, "a"), 6000);
        assert_eq!(refusals.passed_over.suspect_bytes("a"), None);
    }
}
