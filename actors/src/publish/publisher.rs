//! One actor for each app that is being published here. It takes that app's publishes in turn.
//!
//! It never answers from memory. All that it remembers is whether to try the claim or the read
//! first, and all who wait share one read that began after they arrived.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use actix::prelude::*;
use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::{
    AppId, PublishOutcome,
    claim::{Dead, Order, Probe, Sighting},
    decide::{Decision, decide},
    registry::Registry,
};
use crate::{
    Result,
    availability::{StoreError, Stored},
    batch::{CROWD, CROWD_WAIT},
};

/// How long a publisher whose app is contended stays after its last request.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Waiter {
    pub order: Arc<Order>,
    pub answer: oneshot::Sender<Result<PublishOutcome>>,
    /// A claim for it had an unknown outcome.
    pub unsure: bool,
}

impl Waiter {
    fn answer(self, answer: Result<PublishOutcome>) {
        let _ = self.answer.send(answer);
    }

    fn fail(self, error: &StoreError) {
        let error = if self.unsure { StoreError::Unknown(error.to_string()) } else { error.clone() };
        self.answer(Err(error.into()));
    }
}

#[derive(PartialEq)]
enum State {
    Idle,
    Claiming,
    Looking,
    /// Waits a moment for this many, after a read that several shared.
    Gathering(usize, SpawnHandle),
    Burying,
}

pub(super) struct ProjectPublisher {
    app: AppId,
    registry: Arc<Registry>,
    state: State,
    waiting: VecDeque<Waiter>,
    /// Requests taken from the mailbox, which the registry compares with those it sent.
    received: u64,
    contended: bool,
    lingering: bool,
}

impl Actor for ProjectPublisher {
    type Context = Context<Self>;
}

impl Handler<Waiter> for ProjectPublisher {
    type Result = ();

    fn handle(&mut self, waiter: Waiter, ctx: &mut Context<Self>) {
        self.received += 1;
        self.waiting.push_back(waiter);
        match self.state {
            State::Idle => self.advance(ctx),
            State::Gathering(expected, timer) if self.waiting.len() >= expected => {
                ctx.cancel_future(timer);
                self.advance(ctx);
            }
            _ => {}
        }
    }
}

impl ProjectPublisher {
    pub fn new(app: AppId, registry: Arc<Registry>) -> Self {
        Self {
            app,
            registry,
            state: State::Idle,
            waiting: VecDeque::new(),
            received: 0,
            contended: false,
            lingering: false,
        }
    }

    fn advance(&mut self, ctx: &mut Context<Self>) {
        self.waiting.retain(|waiter| !waiter.answer.is_closed());
        if self.waiting.is_empty() {
            self.rest(ctx);
        } else if self.contended || self.received > 1 {
            self.look(ctx);
        } else if let Some(first) = self.waiting.pop_front() {
            self.claim(first, ctx);
        }
    }

    fn rest(&mut self, ctx: &mut Context<Self>) {
        self.state = State::Idle;
        if !self.contended {
            if self.registry.retire(&self.app, self.received) {
                ctx.stop();
            }
        } else if !std::mem::replace(&mut self.lingering, true) {
            ctx.run_later(LINGER, |this, ctx| {
                this.lingering = false;
                if this.state == State::Idle {
                    this.contended = false;
                    this.rest(ctx);
                }
            });
        }
    }

    fn claim(&mut self, mut waiter: Waiter, ctx: &mut Context<Self>) {
        self.state = State::Claiming;
        let claimed = self.registry.builds.claim(waiter.order.clone());
        ctx.spawn(claimed.into_actor(self).map(|result, this, ctx| {
            match result {
                Ok(Some(deployment)) => waiter.answer(Ok(PublishOutcome::Accepted(deployment))),
                Ok(None) | Err(StoreError::Contended | StoreError::Unknown(_)) => {
                    waiter.unsure |= matches!(result, Err(StoreError::Unknown(_)));
                    this.contended = true;
                    this.waiting.push_front(waiter);
                }
                Err(error) => waiter.fail(&error),
            }
            this.advance(ctx);
        }));
    }

    fn look(&mut self, ctx: &mut Context<Self>) {
        self.state = State::Looking;
        let round: Vec<Waiter> = self.waiting.drain(..).collect();
        let probes: Vec<Probe> = round.iter().map(|w| Probe { order: w.order.clone(), unsure: w.unsure }).collect();
        let (mut asked, mut reads) = (HashMap::new(), Vec::new());
        let mut read_for = |probe: &Probe| {
            reads.push(self.registry.looks.call(Probe { order: probe.order.clone(), unsure: probe.unsure }));
            reads.len() - 1
        };
        let places: Vec<usize> =
            probes.iter().map(|p| *asked.entry(p.question()).or_insert_with(|| read_for(p))).collect();
        ctx.spawn(join_all(reads).into_actor(self).map(move |seen, this, ctx| {
            this.settle(round.into_iter().zip(places.into_iter().map(|place| &seen[place])), ctx);
        }));
    }

    fn settle<'a>(
        &mut self,
        round: impl ExactSizeIterator<Item = (Waiter, &'a Stored<Sighting>)>,
        ctx: &mut Context<Self>,
    ) {
        let expected = (round.len() + self.waiting.len()).min(CROWD);
        let (mut unanswered, mut dead) = (VecDeque::new(), None);
        for (waiter, seen) in round {
            match seen.as_ref().map(|seen| decide(&waiter.order, seen)) {
                Ok(Decision::Answer(answer)) => {
                    self.contended = true;
                    waiter.answer(answer);
                }
                Ok(Decision::Claim) => unanswered.push_back(waiter),
                Ok(Decision::Bury(holder)) => {
                    dead = Some(holder);
                    unanswered.push_back(waiter);
                }
                Err(error) => waiter.fail(error),
            }
        }
        let claimant = if dead.is_none() { unanswered.pop_front() } else { None };
        unanswered.append(&mut self.waiting);
        self.waiting = unanswered;
        match (dead, claimant) {
            (Some(dead), _) => self.bury(dead, ctx),
            (None, Some(waiter)) => self.claim(waiter, ctx),
            (None, None) if expected > self.waiting.len().max(1) => {
                let timer = ctx.run_later(CROWD_WAIT, |this, ctx| {
                    // A timer that is cancelled just as it expires still fires.
                    if matches!(this.state, State::Gathering(..)) {
                        this.advance(ctx);
                    }
                });
                self.state = State::Gathering(expected, timer);
            }
            (None, None) => self.advance(ctx),
        }
    }

    fn bury(&mut self, dead: Dead, ctx: &mut Context<Self>) {
        self.state = State::Burying;
        let builds = self.registry.builds.clone();
        ctx.spawn(async move { builds.abandon(dead).await }.into_actor(self).map(|result, this, ctx| {
            if let Err(error) = result {
                this.waiting.drain(..).for_each(|waiter| waiter.fail(&error));
            }
            this.advance(ctx);
        }));
    }
}
