//! Sends on one connection, and follows each message until it is acknowledged.

use std::collections::VecDeque;
use std::pin::Pin;
use std::time::{Duration, Instant};

use rumqttc::{AsyncClient, PublishOptions};

use super::broker::{Broker, LinkEnd};
use super::flow::Admission;
use super::growth::Growth;
use super::link::LinkProfile;
use super::parts::without_snapshot;
use super::refusals::MessageId;
use crate::error::{Context, Result, fail};
use crate::outlets::outbox::Message;

pub const LOST: &str = "the connection was lost";
/// The client keeps an id for each message that the broker has discarded, until it is replaced.
pub const MAX_DISCARDED: usize = 2048;
const MAX_BYTES_IN_FLIGHT: usize = 2 << 20;
/// The client sends no pings while it has anything else to send, so only this notices a link that
/// swallows messages. A large one gets more, at that many bytes a second.
const ACKNOWLEDGEMENT_TIMEOUT: Duration = Duration::from_secs(15);
const MIN_BYTES_PER_SECOND: u32 = 4000;
/// While the broker keeps hanging up, this many go one at a time on each connection.
const SENT_ALONE: u64 = 64;

type Acknowledgement = Pin<Box<dyn Future<Output = Result<()>> + Send>>;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Backlog(u64),
    Retained,
    Reply,
    Telemetry,
}

struct Publication {
    role: Role,
    message: Message,
}

impl Publication {
    fn id(&self) -> MessageId {
        match self.role {
            Role::Backlog(number) => MessageId::Backlog(number),
            _ => MessageId::Notice(self.message.topic.clone()),
        }
    }

    fn bytes(&self) -> usize {
        self.message.payload.len()
    }
}

struct Unacknowledged {
    publication: Publication,
    sent_at: Instant,
    is_alone: bool,
    acknowledgement: Acknowledgement,
    /// The backlog's messages just before this one that were not sent. They are given up when the
    /// broker takes this one, which shows that the fault was theirs.
    passed_over: u64,
}

/// The backlog's messages that have not been sent, since the last one that was.
#[derive(Default)]
struct PassedOver {
    count: u64,
    last: u64,
    /// Not all are above `message_limit`. They stay in the outbox until the broker has taken a later one.
    needs_proof: bool,
}

/// Asks whether an acknowledgement is late or will never come. A broker acknowledges in order, so
/// an answer to this means that what is before it has been discarded.
struct Probe {
    acknowledgement: Acknowledgement,
    again_at: Instant,
    backoff: Duration,
}

/// How a connection stood when it ended.
pub struct ConnectionEnd {
    pub bytes_in_flight: usize,
    /// The size of a message on its way that is larger than any that the broker has taken.
    pub untried_size: Option<usize>,
    /// A message failed with nothing else on its way.
    pub has_suspect: bool,
    pub has_timed_out: bool,
}

pub struct Sender<'a> {
    broker: &'a Broker,
    client: &'a AsyncClient,
    profile: &'a mut LinkProfile,
    /// Taken from their queues, and next to be sent.
    upcoming: VecDeque<Publication>,
    in_flight: VecDeque<Unacknowledged>,
    bytes_in_flight: usize,
    probe: Option<Probe>,
    passed_over: PassedOver,
    sent: u64,
    discarded: usize,
    /// After a discard, the next goes alone.
    is_recovering: bool,
    was_telemetry_last: bool,
    last_progress: Instant,
    has_timed_out: bool,
    growth: Growth,
}

enum Wake {
    Acknowledged,
    ProbeAnswered,
    Other,
}

impl<'a> Sender<'a> {
    pub fn new(broker: &'a Broker, client: &'a AsyncClient, profile: &'a mut LinkProfile) -> Self {
        broker.outbox.rewind();
        profile.flow.reconnect();
        let online = Publication { role: Role::Retained, message: Message::new(broker.topic("status"), "online") };
        Self {
            broker,
            client,
            profile,
            upcoming: [online].into(),
            in_flight: VecDeque::new(),
            bytes_in_flight: 0,
            probe: None,
            passed_over: PassedOver::default(),
            sent: 0,
            discarded: 0,
            is_recovering: false,
            was_telemetry_last: false,
            last_progress: Instant::now(),
            has_timed_out: false,
            growth: Growth::new(broker.outbox.count_made()),
        }
    }

    /// Ends when the link is closing and nothing is left.
    pub async fn send_all(&mut self) -> Result<()> {
        loop {
            let next_slot = self.send_what_may_go()?;
            let is_idle = self.in_flight.is_empty() && self.upcoming.is_empty();
            if is_idle && self.passed_over.count > 0 && !self.passed_over.needs_proof {
                let PassedOver { count, last, .. } = std::mem::take(&mut self.passed_over);
                self.broker.outbox.count_oversized(count);
                self.broker.outbox.acknowledge(last);
            }
            let may_end = |cause| cause == LinkEnd::Replaced || self.broker.outbox.is_all_sent();
            if is_idle && self.broker.link_end().is_some_and(may_end) {
                return Ok(());
            }
            let deadline = [next_slot, self.chase_oldest()?].into_iter().flatten().min();
            match self.wait(deadline).await? {
                Wake::Acknowledged => self.retire_oldest(),
                Wake::ProbeAnswered => self.send_again_after_discard()?,
                Wake::Other => {}
            }
        }
    }

    async fn wait(&mut self, deadline: Option<Instant>) -> Result<Wake> {
        async fn answer(acknowledgement: Option<&mut Acknowledgement>) -> Result<()> {
            match acknowledgement {
                Some(acknowledgement) => acknowledgement.await,
                None => std::future::pending().await,
            }
        }
        let timer = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into());
        tokio::select! {
            biased;
            answered = answer(self.in_flight.front_mut().map(|oldest| &mut oldest.acknowledgement)) => {
                answered.map(|()| Wake::Acknowledged)
            }
            answered = answer(self.probe.as_mut().map(|probe| &mut probe.acknowledgement)) => {
                answered.map(|()| Wake::ProbeAnswered)
            }
            () = timer, if deadline.is_some() => Ok(Wake::Other),
            () = self.broker.outbox.wait_for_messages() => Ok(Wake::Other),
        }
    }

    /// Returns when the next may go, if only the rate holds it back.
    fn send_what_may_go(&mut self) -> Result<Option<Instant>> {
        loop {
            let now = Instant::now();
            let is_late = self.waiting_since().is_some_and(|since| now > since + self.profile.flow.late_after());
            let is_last_alone = self.in_flight.back().is_some_and(|last| last.is_alone);
            let admission = self.profile.flow.admit(now, self.in_flight.len());
            let is_full = admission == Admission::AfterAcknowledgement || self.bytes_in_flight >= MAX_BYTES_IN_FLIGHT;
            if is_full || is_late || is_last_alone || self.probe.is_some() {
                return Ok(None);
            }
            let Some(mut next) = self.upcoming.pop_front().or_else(|| self.take_next(now)) else { return Ok(None) };
            self.shorten_if_too_large(&mut next, now);
            if self.is_passed_over(&next, now) {
                continue;
            }
            let is_suspect = self.sent < SENT_ALONE || self.profile.refusals.is_untried_size(next.bytes());
            let is_alone = self.is_recovering || self.profile.keeps_hanging_up && is_suspect;
            if is_alone && !self.in_flight.is_empty() {
                self.upcoming.push_front(next);
                return Ok(None);
            }
            if let Admission::At(slot) = admission {
                self.profile.flow.note_held_back();
                self.upcoming.push_front(next);
                return Ok(Some(slot));
            }
            self.send(next, is_alone, now)?;
        }
    }

    /// Telemetry takes turns with the backlog, and waits while the link has a queue: it has no
    /// acknowledgement to tell when it would fill a slow link.
    fn take_next(&mut self, now: Instant) -> Option<Publication> {
        let as_role = |role| move |message| Publication { role, message };
        let from_backlog = || {
            if self.broker.link_end() == Some(LinkEnd::Replaced) {
                return None;
            }
            self.broker.outbox.next().map(|(number, message)| as_role(Role::Backlog(number))(message))
        };
        let has_queue =
            self.in_flight.front().is_some_and(|oldest| now > oldest.sent_at + self.profile.flow.queued_after());
        let urgent = {
            let notices = &mut *self.broker.notices.lock();
            notices
                .next_discovery()
                .map(as_role(Role::Retained))
                .or_else(|| notices.next_reply().map(as_role(Role::Reply)))
        };
        let telemetry = || self.broker.notices.lock().next_telemetry().map(as_role(Role::Telemetry));
        if has_queue {
            urgent.or_else(from_backlog)
        } else if self.was_telemetry_last {
            urgent.or_else(from_backlog).or_else(telemetry)
        } else {
            urgent.or_else(telemetry).or_else(from_backlog)
        }
    }

    /// An event is worth having without its picture.
    fn shorten_if_too_large(&self, publication: &mut Publication, now: Instant) {
        let found_limit = self.profile.refusals.size_limit(&publication.id(), now).unwrap_or(usize::MAX);
        if publication.bytes() > found_limit.min(self.broker.settings.message_limit as usize)
            && publication.message.topic.ends_with("/events")
            && let Some(shorter) = without_snapshot(&publication.message.payload)
        {
            publication.message = Message::new(publication.message.topic.clone(), shorter);
        }
    }

    fn is_passed_over(&mut self, publication: &Publication, now: Instant) -> bool {
        let is_above_limit = publication.bytes() as u64 > self.broker.settings.message_limit;
        let is_status = publication.role == Role::Retained && publication.message.topic == self.broker.topic("status");
        if !is_above_limit
            && (is_status || !self.profile.refusals.passes_over(&publication.id(), publication.bytes(), now))
        {
            return false;
        }
        match publication.role {
            Role::Backlog(number) => {
                let needs_proof = self.passed_over.needs_proof || !is_above_limit;
                self.passed_over = PassedOver { count: self.passed_over.count + 1, last: number, needs_proof };
            }
            _ => self.broker.outbox.count_oversized(1),
        }
        true
    }

    fn send(&mut self, publication: Publication, is_alone: bool, now: Instant) -> Result<()> {
        self.profile.flow.note_sent(now);
        self.sent += 1;
        self.was_telemetry_last = publication.role == Role::Telemetry;
        let Message { topic, payload } = publication.message.clone();
        let options = match publication.role {
            Role::Telemetry if !is_alone => {
                return self.client.try_publish(topic, payload, PublishOptions::at_most_once()).or_fail(LOST);
            }
            Role::Retained => PublishOptions::at_least_once().retained(),
            _ => PublishOptions::at_least_once(),
        };
        let acknowledgement = self.publish(Message { topic, payload }, options)?;
        let passed_over =
            if let Role::Backlog(_) = publication.role { std::mem::take(&mut self.passed_over).count } else { 0 };
        self.bytes_in_flight += publication.bytes();
        self.in_flight.push_back(Unacknowledged { publication, sent_at: now, is_alone, acknowledgement, passed_over });
        Ok(())
    }

    fn publish(&self, message: Message, options: PublishOptions) -> Result<Acknowledgement> {
        let notice = self.client.try_publish_tracked(message.topic, message.payload, options).or_fail(LOST)?;
        Ok(Box::pin(async { notice.wait_completion_async().await.or_fail(LOST) }))
    }

    fn retire_oldest(&mut self) {
        let now = Instant::now();
        let Some(Unacknowledged { publication, sent_at, passed_over, .. }) = self.in_flight.pop_front() else { return };
        self.bytes_in_flight -= publication.bytes();
        self.profile.flow.note_acknowledged(sent_at, now);
        self.profile.refusals.note_accepted(&publication.id(), publication.bytes(), now);
        self.probe = None;
        self.is_recovering = false;
        self.last_progress = now;
        if let Role::Backlog(number) = publication.role {
            self.broker.outbox.count_oversized(passed_over);
            self.broker.outbox.acknowledge(number);
            self.growth.count_delivered(1 + passed_over);
        }
        if self.growth.is_due() {
            self.growth.check(self.broker.outbox.count_made(), &self.profile.flow);
        }
        self.broker.note_flow(self.profile);
    }

    /// Since when the oldest has been the next to be acknowledged.
    fn waiting_since(&self) -> Option<Instant> {
        self.in_flight.front().map(|oldest| self.last_progress.max(oldest.sent_at))
    }

    /// Probes if the oldest is overdue, and fails if the link is dead. Returns when to look again.
    fn chase_oldest(&mut self) -> Result<Option<Instant>> {
        let Some((oldest, since)) = self.in_flight.front().zip(self.waiting_since()) else { return Ok(None) };
        let now = Instant::now();
        let transfer = Duration::from_secs(oldest.publication.bytes() as u64) / MIN_BYTES_PER_SECOND;
        let dead_at = since + (ACKNOWLEDGEMENT_TIMEOUT + transfer) * self.profile.timeout_factor;
        if now >= dead_at {
            self.has_timed_out = true;
            fail!("the broker has stopped acknowledging messages");
        }
        let overdue_after = self.profile.flow.overdue_after();
        let probe_at = self.probe.as_ref().map_or(since + overdue_after, |probe| probe.again_at);
        if now < probe_at {
            return Ok(Some(probe_at.min(dead_at)));
        }
        // The status is the one message that can be repeated at no cost to its readers.
        let online = Message::new(self.broker.topic("status"), "online");
        let acknowledgement = self.publish(online, PublishOptions::at_least_once())?;
        let backoff = self.probe.as_ref().map_or(overdue_after, |probe| probe.backoff * 2);
        self.probe = Some(Probe { acknowledgement, again_at: now + backoff, backoff });
        self.profile.flow.note_sent(now);
        self.discarded += 1;
        Ok(Some(dead_at.min(now + backoff)))
    }

    fn send_again_after_discard(&mut self) -> Result<()> {
        self.discarded += self.in_flight.len();
        if self.discarded > MAX_DISCARDED {
            fail!("the broker has discarded {} messages, so the connection is renewed", self.discarded);
        }
        let was_limited = self.profile.flow.rate().is_some();
        if !self.strike_if_alone() {
            self.profile.flow.note_discard();
        }
        if !was_limited && let Some(rate) = self.profile.flow.rate() {
            tracing::warn!(
                "MQTT: the broker discards messages, as above a quota, so they are sent again at {rate:.0} a second. \
                 Higher rates are tried now and then; `max_rate` sets a limit beforehand"
            );
        }
        while let Some(Unacknowledged { publication, passed_over, .. }) = self.in_flight.pop_back() {
            self.upcoming.push_front(publication);
            self.passed_over.count += passed_over;
        }
        self.probe = None;
        self.is_recovering = true;
        self.bytes_in_flight = 0;
        self.last_progress = Instant::now();
        self.broker.note_flow(self.profile);
        Ok(())
    }

    /// Returns whether a message was on its way alone.
    fn strike_if_alone(&mut self) -> bool {
        // The first on a connection is the status, and until that is through, nothing is known of the broker.
        let Some(only) = self.in_flight.front().filter(|only| only.is_alone && self.sent > 1) else { return false };
        let publication = &only.publication;
        let refusals = &mut self.profile.refusals;
        let remedy = if refusals.is_untried_size(publication.bytes()) {
            "If it limits a message's size, set `message_limit` a little below its limit. If not, check that this \
             client may publish there"
        } else {
            "Check that this client may publish there"
        };
        if refusals.strike(&publication.id(), publication.bytes(), Instant::now()) {
            let bytes = publication.bytes();
            let topic = &publication.message.topic;
            tracing::warn!(
                "MQTT: the broker refuses a message of {bytes} bytes on {topic}, so it is passed over. {remedy}"
            );
        }
        true
    }

    /// `has_hung_up` is whether the broker ended the connection.
    pub fn finish(mut self, has_hung_up: bool) -> ConnectionEnd {
        let largest = self.in_flight.iter().map(|sent| sent.publication.bytes()).max();
        let untried_size = largest.filter(|bytes| self.profile.refusals.is_untried_size(*bytes));
        let has_suspect = has_hung_up && self.strike_if_alone();
        // Some brokers hang up on a client that passes their quota.
        let is_mid_backlog = !self.in_flight.is_empty() && !self.broker.outbox.is_all_sent();
        if has_hung_up && self.profile.keeps_hanging_up && is_mid_backlog && untried_size.is_none() && self.sent > 8 {
            self.profile.flow.note_discard();
        }
        self.broker.note_flow(self.profile);
        ConnectionEnd {
            bytes_in_flight: self.bytes_in_flight,
            untried_size,
            has_suspect,
            has_timed_out: self.has_timed_out,
        }
    }
}
