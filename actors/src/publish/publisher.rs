//! The ProjectPublisher: one actor for each app that is being published here. It takes that app's publishes in turn.
//!
//! It never answers from memory. All that it remembers is whether to try the claim or the read
//! first, and all who wait share one read that began after they arrived.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use actix::{Actor, ActorFutureExt, Addr, AsyncContext, Context, Handler, Message, WrapFuture};
use futures_util::future::join_all;
use tokio::sync::oneshot;

use super::{Decision, Idle, PublishOutcome, RegistryActor, decide, sql};
use crate::{
    build::{BuildWriter, sql::Expired},
    store::{Batcher, StoreError, Stored, column},
    value::{AppId, Result},
};

/// How long a publisher whose app is contended stays after its last request.
const KEPT_FOR: Duration = Duration::from_secs(1);

/// The statements that all publishers share.
#[derive(Clone)]
pub(super) struct PublisherStore {
    pub claims: Batcher<sql::Claims>,
    pub inspections: Batcher<sql::Inspections>,
    pub writer: BuildWriter,
}

/// A publish, and where its answer goes.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Submit {
    pub candidate: Arc<sql::Candidate>,
    pub answer: oneshot::Sender<Result<PublishOutcome>>,
    /// A claim for it had an unknown outcome.
    pub unsure: bool,
}

impl Submit {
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
    Inspecting,
    Abandoning,
}

pub(super) struct ProjectPublisher {
    app: AppId,
    store: PublisherStore,
    registry: Addr<RegistryActor>,
    state: State,
    waiting: VecDeque<Submit>,
    /// Requests taken from the mailbox, which the registry compares with those it sent.
    received: u64,
    contended: bool,
    has_idle_timer: bool,
}

impl Actor for ProjectPublisher {
    type Context = Context<Self>;
}

impl Handler<Submit> for ProjectPublisher {
    type Result = ();

    fn handle(&mut self, submit: Submit, ctx: &mut Context<Self>) {
        self.received += 1;
        self.waiting.push_back(submit);
        if self.state == State::Idle {
            self.advance(ctx);
        }
    }
}

impl ProjectPublisher {
    pub fn new(app: AppId, store: PublisherStore, registry: Addr<RegistryActor>) -> Self {
        Self {
            app,
            store,
            registry,
            state: State::Idle,
            waiting: VecDeque::new(),
            received: 0,
            contended: false,
            has_idle_timer: false,
        }
    }

    fn advance(&mut self, ctx: &mut Context<Self>) {
        self.waiting.retain(|submit| !submit.answer.is_closed());
        if self.waiting.is_empty() {
            self.go_idle(ctx);
        } else if self.contended || self.received > 1 {
            self.inspect(ctx);
        } else if let Some(first) = self.waiting.pop_front() {
            self.claim(first, ctx);
        }
    }

    fn go_idle(&mut self, ctx: &mut Context<Self>) {
        self.state = State::Idle;
        if !self.contended {
            self.registry.do_send(Idle { app: self.app.clone(), received: self.received });
        } else if !std::mem::replace(&mut self.has_idle_timer, true) {
            ctx.run_later(KEPT_FOR, |this, ctx| {
                this.has_idle_timer = false;
                if this.state == State::Idle {
                    this.contended = false;
                    this.go_idle(ctx);
                }
            });
        }
    }

    fn claim(&mut self, mut submit: Submit, ctx: &mut Context<Self>) {
        self.state = State::Claiming;
        let claimed = self.store.claims.call(submit.candidate.clone());
        ctx.spawn(claimed.into_actor(self).map(|result, this, ctx| {
            match result {
                Ok(Some(deployment)) => submit.answer(Ok(PublishOutcome::Accepted(deployment))),
                Ok(None) | Err(StoreError::Contended | StoreError::Unknown(_)) => {
                    submit.unsure |= matches!(result, Err(StoreError::Unknown(_)));
                    this.contended = true;
                    this.waiting.push_front(submit);
                }
                Err(error) => submit.fail(&error),
            }
            this.advance(ctx);
        }));
    }

    fn inspect(&mut self, ctx: &mut Context<Self>) {
        self.state = State::Inspecting;
        let round: Vec<Submit> = self.waiting.drain(..).collect();
        let inspections =
            column(&round, |submit| sql::Inspection { candidate: submit.candidate.clone(), unsure: submit.unsure });
        let (mut asked, mut reads) = (HashMap::new(), Vec::new());
        let mut read_for = |inspection: &sql::Inspection| {
            reads.push(self.store.inspections.call(inspection.clone()));
            reads.len() - 1
        };
        let places = column(&inspections, |one| *asked.entry(one.question()).or_insert_with(|| read_for(one)));
        ctx.spawn(join_all(reads).into_actor(self).map(move |seen, this, ctx| {
            this.settle(round.into_iter().zip(places.into_iter().map(|place| &seen[place])), ctx);
        }));
    }

    fn settle<'a>(
        &mut self,
        round: impl Iterator<Item = (Submit, &'a Stored<sql::AppState>)>,
        ctx: &mut Context<Self>,
    ) {
        let (mut unanswered, mut expired) = (VecDeque::new(), None);
        for (submit, seen) in round {
            match seen.as_ref().map(|seen| decide(&submit.candidate, seen)) {
                Ok(Decision::Answer(answer)) => {
                    self.contended = true;
                    submit.answer(answer);
                }
                Ok(Decision::Claim) => unanswered.push_back(submit),
                Ok(Decision::Abandon(holder)) => {
                    expired = Some(holder);
                    unanswered.push_back(submit);
                }
                Err(error) => submit.fail(error),
            }
        }
        let claimant = if expired.is_none() { unanswered.pop_front() } else { None };
        unanswered.append(&mut self.waiting);
        self.waiting = unanswered;
        match (expired, claimant) {
            (Some(expired), _) => self.abandon(expired, ctx),
            (None, Some(submit)) => self.claim(submit, ctx),
            (None, None) => self.advance(ctx),
        }
    }

    fn abandon(&mut self, expired: Expired, ctx: &mut Context<Self>) {
        self.state = State::Abandoning;
        let writer = self.store.writer.clone();
        ctx.spawn(async move { writer.abandon(expired).await }.into_actor(self).map(|result, this, ctx| {
            if let Err(error) = result {
                this.waiting.drain(..).for_each(|submit| submit.fail(&error));
            }
            this.advance(ctx);
        }));
    }
}
