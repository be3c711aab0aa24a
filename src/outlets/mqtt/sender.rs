//! Sends on one connection, and follows each message until the broker has answered it.

use std::collections::{BTreeSet, VecDeque};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::broker::{Broker, LinkEnd};
use super::client::{Answer, Client, Limits, Loss, PublishFlags, Refusal, RefusalKind};
use super::growth::Growth;
use super::link::LinkProfile;
use super::publication::{Publication, Role};
use super::refusals::Evidence;
use super::round_trip::RoundTrip;
use crate::error::Result;
use crate::outlets::outbox::{Kind, Message};

const MAX_BYTES_IN_FLIGHT: usize = 2 << 20;
/// The client sends no pings while it has anything else to send, so only this notices a link that
/// swallows messages. A large one gets more, at that many bytes a second.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(15);
const MIN_BYTES_PER_SECOND: u32 = 4000;
/// A quota that a broker enforces in silence strikes within this time of a backlog's start, and a bad link at any time.
const QUOTA_STRIKES_WITHIN: Duration = Duration::from_secs(3);

/// A publication as it goes to the broker.
struct Prepared {
    publication: Publication,
    message: Message,
    is_shortened: bool,
}

struct InFlight {
    prepared: Prepared,
    sent_at: Instant,
    is_alone: bool,
    /// More were waiting behind it.
    is_mid_backlog: bool,
    answer: BoxFuture<'static, Answer>,
}

pub struct Sender<'a> {
    broker: &'a Broker,
    client: &'a dyn Client,
    limits: Limits,
    profile: &'a mut LinkProfile,
    /// This has been taken from its queue, and waits until nothing else is on its way.
    upcoming: Option<Prepared>,
    /// The oldest is first.
    in_flight: VecDeque<InFlight>,
    /// The broker has taken messages on these topics, and up to this size, on this connection.
    accepted_topics: BTreeSet<String>,
    accepted_bytes: usize,
    round_trip: RoundTrip,
    last_answer_at: Instant,
    connected_at: Instant,
    was_telemetry_last: bool,
    growth: Growth,
}

impl<'a> Sender<'a> {
    pub fn new(broker: &'a Broker, client: &'a dyn Client, limits: Limits, profile: &'a mut LinkProfile) -> Self {
        let now = Instant::now();
        let made = broker.outbox.count_made();
        broker.outbox.rewind();
        profile.pace.start_connection(made);
        profile.refusals.start_connection(now);
        profile.sizes.max_packet_bytes = limits.max_packet_bytes;
        broker.note_profile(profile, None);
        let online = Publication { role: Role::Retained, message: Message::new(broker.topic("status"), "online") };
        let is_status_held = profile.refusals.holds_back(&online);
        let online = Prepared { message: online.message.clone(), publication: online, is_shortened: false };
        Self {
            broker,
            client,
            limits,
            profile,
            upcoming: if is_status_held { None } else { Some(online) },
            in_flight: VecDeque::new(),
            accepted_topics: BTreeSet::new(),
            accepted_bytes: 0,
            round_trip: RoundTrip::default(),
            last_answer_at: now,
            connected_at: now,
            was_telemetry_last: false,
            growth: Growth::new(made),
        }
    }

    /// Ends when the link is closing and nothing is left.
    pub async fn send_all(&mut self) -> Result<(), Loss> {
        loop {
            let next_send_at = self.send_what_may_go()?;
            let is_idle = self.in_flight.is_empty() && self.upcoming.is_none();
            let may_end = |cause| cause == LinkEnd::Replaced || self.broker.outbox.is_all_sent();
            if is_idle && self.broker.link_end().is_some_and(may_end) {
                return Ok(());
            }
            let timeout_at = self.timeout_at();
            if timeout_at.is_some_and(|at| Instant::now() >= at) {
                return Err(Loss::AcknowledgementTimedOut);
            }
            let deadline = [next_send_at, timeout_at].into_iter().flatten().min();
            let timer = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into());
            let outbox = &self.broker.outbox;
            tokio::select! {
                biased;
                () = std::future::poll_fn(|context| self.take_answers(context)) => {}
                () = timer, if deadline.is_some() => {}
                () = outbox.wait_for_messages() => {}
            }
        }
    }

    /// Publishes within what the broker has said that it supports.
    pub fn publish(&self, message: &Message, flags: PublishFlags) -> Result<BoxFuture<'static, Answer>> {
        let flags = PublishFlags {
            is_acknowledged: flags.is_acknowledged && self.limits.has_qos_1,
            is_retained: flags.is_retained && self.limits.has_retain,
        };
        self.client.publish(message, flags)
    }

    /// Returns when the next may go, if only time holds it back.
    fn send_what_may_go(&mut self) -> Result<Option<Instant>> {
        loop {
            let now = Instant::now();
            self.profile.pace.update(self.broker.outbox.count_made(), now);
            if !self.has_room(now) {
                return Ok(None);
            }
            if let Some(slot) = self.profile.pace.wait_until() {
                return Ok(Some(slot));
            }
            let Some(next) = self.upcoming.take().or_else(|| self.prepare_next(now)) else {
                // A retry waits until nothing else is on its way.
                return Ok(if self.in_flight.is_empty() { self.profile.refusals.next_retry_at() } else { None });
            };
            let is_alone = self.is_untried(&next);
            if is_alone && !self.in_flight.is_empty() {
                self.upcoming = Some(next);
                return Ok(None);
            }
            self.send(next, is_alone, now)?;
        }
    }

    /// Nothing more is sent while the link has a queue, in which an event would have to wait.
    fn has_room(&self, now: Instant) -> bool {
        let Some(oldest) = self.in_flight.front() else { return true };
        !oldest.is_alone
            && self.in_flight.len() < self.limits.max_in_flight
            && self.bytes_in_flight() < MAX_BYTES_IN_FLIGHT
            && now < oldest.sent_at + self.round_trip.late_after()
    }

    pub fn bytes_in_flight(&self) -> usize {
        self.in_flight.iter().map(|sent| sent.prepared.message.payload.len()).sum()
    }

    /// A message that the broker may well refuse goes alone, so that none overtakes it, and a connection that
    /// ends over it shows which it was.
    fn is_untried(&self, Prepared { publication, message, .. }: &Prepared) -> bool {
        message.payload.len() > self.accepted_bytes
            || !self.accepted_topics.contains(&message.topic)
            || self.profile.refusals.is_likely_refused(publication, message.payload.len())
    }

    fn prepare_next(&mut self, now: Instant) -> Option<Prepared> {
        while self.profile.refusals.next_retry_at().is_some_and(|at| at <= now) {
            if !self.in_flight.is_empty() {
                return None;
            }
            let Some(retry) = self.profile.refusals.take_retry(now) else {
                self.profile.refusals.passed_over.start_round(now);
                self.broker.outbox.rewind();
                break;
            };
            if let Some(prepared) = self.fit(retry.clone(), now) {
                return Some(prepared);
            }
            self.profile.refusals.release(&retry.message.topic);
            self.read_again_from(&retry);
        }
        if self.profile.refusals.holds_all_back() {
            return None;
        }
        loop {
            let next = self.take_next()?;
            let is_held_back = self.profile.refusals.holds_back(&next);
            if !is_held_back && let Some(prepared) = self.fit(next, now) {
                return Some(prepared);
            }
        }
    }

    /// Telemetry takes turns with the backlog, since it has no acknowledgement to tell when it would fill a slow link.
    fn take_next(&mut self) -> Option<Publication> {
        let as_role = |role| move |message| Publication { role, message };
        let from_backlog = || {
            if self.broker.link_end() == Some(LinkEnd::Replaced) {
                return None;
            }
            self.broker.outbox.next().map(|(id, message)| Publication { role: Role::Backlog(id), message })
        };
        let notices = &self.broker.notices;
        let discovery = notices.lock().next_discovery().map(as_role(Role::Retained));
        let urgent = discovery.or_else(|| notices.lock().next_reply().map(as_role(Role::Reply)));
        let telemetry = || notices.lock().next_telemetry().map(as_role(Role::Telemetry));
        if self.was_telemetry_last {
            urgent.or_else(from_backlog).or_else(telemetry)
        } else {
            urgent.or_else(telemetry).or_else(from_backlog)
        }
    }

    /// An event is worth having without its picture. Returns `None` for a message that is too large even so. One from
    /// the outbox is given up only if that is certain, and otherwise stays there.
    fn fit(&self, publication: Publication, now: Instant) -> Option<Prepared> {
        let mut message = publication.message.with_true_time();
        let max_bytes = self.profile.sizes.max_payload(message.topic.len(), now);
        let suspect_bytes = self.profile.refusals.passed_over.skipped_bytes(&message.topic).unwrap_or(usize::MAX);
        let fits = |message: &Message| message.payload.len() <= max_bytes && message.payload.len() < suspect_bytes;
        let mut is_shortened = false;
        if !fits(&message)
            && let Some(shorter) = shortened(&publication, &message)
        {
            message = shorter;
            is_shortened = true;
        }
        if fits(&message) {
            return Some(Prepared { publication, message, is_shortened });
        }
        if let Some(id) = publication.id()
            && message.payload.len() > max_bytes
        {
            self.broker.outbox.count_oversized(&message, max_bytes);
            self.broker.outbox.acknowledge(id);
        }
        None
    }

    fn send(&mut self, prepared: Prepared, is_alone: bool, now: Instant) -> Result<()> {
        self.profile.pace.note_sent();
        self.was_telemetry_last = prepared.publication.role == Role::Telemetry;
        let mut flags = prepared.publication.flags();
        // Only an acknowledgement can say that telemetry is refused.
        flags.is_acknowledged |= is_alone;
        let answer = self.publish(&prepared.message, flags)?;
        if flags.is_acknowledged {
            let is_mid_backlog = !self.broker.outbox.is_all_sent();
            self.in_flight.push_back(InFlight { prepared, sent_at: now, is_alone, is_mid_backlog, answer });
        } else {
            // The cause of a refusal ends with time, also on a link that has only telemetry.
            self.broker.note_profile(self.profile, self.round_trip.usual());
        }
        Ok(())
    }

    /// Deals with every answer that has come, and is ready if there was one. Some brokers answer in any order.
    fn take_answers(&mut self, context: &mut Context) -> Poll<()> {
        let mut outcome = Poll::Pending;
        for mut sent in std::mem::take(&mut self.in_flight) {
            match sent.answer.poll_unpin(context) {
                Poll::Ready(Answer::Accepted) => self.note_accepted(&sent),
                Poll::Ready(Answer::Refused(refusal)) => self.note_refused(sent.prepared, refusal, false),
                Poll::Ready(Answer::Missing) => {
                    // The connection has ended, and the link is about to learn why.
                    self.in_flight.push_back(InFlight { answer: std::future::pending().boxed(), ..sent });
                    continue;
                }
                Poll::Pending => {
                    self.in_flight.push_back(sent);
                    continue;
                }
            }
            outcome = Poll::Ready(());
        }
        if outcome.is_ready() {
            self.last_answer_at = Instant::now();
            self.broker.note_profile(self.profile, self.round_trip.usual());
        }
        outcome
    }

    fn note_accepted(&mut self, sent: &InFlight) {
        let now = Instant::now();
        let Prepared { publication, message, is_shortened } = &sent.prepared;
        self.round_trip.add(now - sent.sent_at);
        self.profile.sizes.note_accepted(message.payload.len());
        if sent.is_alone {
            self.accepted_bytes = self.accepted_bytes.max(message.payload.len());
            self.accepted_topics.insert(message.topic.clone());
        }
        if let Some(id) = publication.id() {
            self.broker.outbox.acknowledge(id);
            self.growth.count_delivered();
        }
        if *is_shortened {
            self.broker
                .outbox
                .count_oversized_snapshot("Lower `snapshot_limit`, or raise the broker's limit and `message_limit`");
        }
        let has_ended_hold = self.profile.refusals.note_accepted(publication, message.payload.len());
        if has_ended_hold {
            self.read_again_from(publication);
        }
        if self.growth.is_due() {
            self.growth.check(self.broker.outbox.count_made(), self.profile);
        }
    }

    /// The topic's later messages may have been skipped.
    fn read_again_from(&self, publication: &Publication) {
        if let Some(id) = publication.id() {
            self.broker.outbox.rewind_to(id);
        }
    }

    fn note_refused(&mut self, prepared: Prepared, refusal: Refusal, has_cost_connection: bool) {
        let Prepared { publication, message, .. } = prepared;
        let bytes = message.payload.len();
        let is_largest_so_far = bytes > self.profile.sizes.largest_accepted;
        let has_snapshot = shortened(&publication, &message).is_some();
        let evidence = Evidence { refusal, has_cost_connection, bytes, is_largest_so_far, has_snapshot };
        // What was to go next on that topic must not overtake it. It is read again when the hold ends.
        self.upcoming.take_if(|upcoming| upcoming.message.topic == message.topic);
        let is_passed_over = self.profile.refusals.note_refused(publication.clone(), &evidence, Instant::now());
        if is_passed_over {
            self.read_again_from(&publication);
        }
    }

    /// Returns when the link counts as dead, unless an answer comes.
    fn timeout_at(&self) -> Option<Instant> {
        let oldest = self.in_flight.front()?;
        let transfer = Duration::from_secs(oldest.prepared.message.payload.len() as u64) / MIN_BYTES_PER_SECOND;
        let since = self.last_answer_at.max(oldest.sent_at);
        Some(since + (ACKNOWLEDGEMENT_TIMEOUT + transfer) * self.profile.timeout_factor)
    }

    /// Deals with the answers that have come since `send_all` was left.
    pub fn take_last_answers(&mut self) {
        let _ = self.take_answers(&mut Context::from_waker(Waker::noop()));
    }

    /// Learns what it can from the end of the connection. Returns whether one message is to blame for it.
    pub fn finish(mut self, loss: &Loss) -> bool {
        self.take_last_answers();
        let unclear = |reason: &str| Refusal { kind: RefusalKind::Unclear, reason: reason.into() };
        let refusal = match loss {
            Loss::Refused(refusal) => refusal.clone(),
            Loss::HungUp => unclear("it hangs up"),
            Loss::AcknowledgementTimedOut => unclear("it does not answer"),
            _ => return false,
        };
        let was_early_in_backlog = self
            .in_flight
            .front()
            .is_some_and(|oldest| oldest.is_mid_backlog && oldest.sent_at < self.connected_at + QUOTA_STRIKES_WITHIN);
        // The status is the first on each connection, so any connection that is bad in itself fails on it.
        let status_topic = self.broker.topic("status");
        let may_be_blamed = |only: &mut InFlight| {
            only.is_alone && (refusal.kind != RefusalKind::Unclear || only.prepared.message.topic != status_topic)
        };
        let culprit = self.in_flight.pop_front_if(may_be_blamed);
        let has_culprit = culprit.is_some();
        let has_worked = !self.accepted_topics.is_empty();
        if refusal.kind == RefusalKind::Quota || has_worked && was_early_in_backlog && !has_culprit {
            self.profile.pace.slow_down();
        }
        match culprit {
            Some(sent) if refusal.kind == RefusalKind::TooLarge => {
                self.profile.sizes.note_too_large(sent.prepared.message.payload.len(), Instant::now());
            }
            Some(sent) => self.note_refused(sent.prepared, refusal, true),
            None => {}
        }
        self.broker.note_profile(self.profile, None);
        has_culprit
    }
}

impl Drop for Sender<'_> {
    fn drop(&mut self) {
        self.broker.outbox.stop_reading();
    }
}

/// Returns an event without its snapshot, or `None` if the message has none.
fn shortened(publication: &Publication, message: &Message) -> Option<Message> {
    match publication.id()?.kind {
        Kind::Event => message.without_snapshot("it is too large for the broker. Lower `snapshot_limit`"),
        Kind::Result => None,
    }
}
