//! Restarts a long-lived actor after a stop or a panic. It keeps its address, its mailbox and its state, and
//! loses its timers and futures. actix's own `Supervisor` does not survive a panic.

use std::{
    collections::BTreeMap,
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use actix::{Actor, ActorContext, ActorFutureExt, Addr, AsyncContext, Context, Supervised, fut};
use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use utoipa::ToSchema;

use super::Thread;

const RESTART_PAUSE: Duration = Duration::from_millis(100);

/// The state of the long-lived actors of one kind.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct ActorHealth {
    pub running: bool,
    pub restarts: u64,
}

/// An actor's address before the actor is there, so that two actors can be given each other's.
pub(crate) struct Mailbox<A: Actor> {
    address: Addr<A>,
    receiver: actix::dev::channel::AddressReceiver<A>,
}

impl<A: Actor> Mailbox<A> {
    pub fn new() -> Self {
        let (sender, receiver) = actix::dev::channel::channel(0);
        Self { address: Addr::new(sender), receiver }
    }

    pub fn address(&self) -> Addr<A> {
        self.address.clone()
    }
}

#[derive(Default)]
struct Counts {
    ends: AtomicU64,
    restarts: AtomicU64,
}

#[derive(Default)]
pub(crate) struct Supervisor(BTreeMap<&'static str, Arc<Counts>>);

impl Supervisor {
    pub fn start<A>(&mut self, kind: &'static str, thread: &Thread, mailbox: Mailbox<A>, actor: A)
    where
        A: Actor<Context = Context<A>> + Supervised + Send,
    {
        let counts = self.0.entry(kind).or_default().clone();
        thread.arbiter.spawn_fn(move || {
            actix::spawn(async move {
                // An actor that has no address left could not be restarted.
                let Mailbox { address: _kept, receiver } = mailbox;
                let mut life = Context::with_receiver(receiver).into_future(actor);
                loop {
                    let end = AssertUnwindSafe(&mut life).catch_unwind().await;
                    tracing::error!(actor = kind, panicked = end.is_err(), "actor ended; restarting it");
                    counts.ends.fetch_add(1, Relaxed);
                    sleep(RESTART_PAUSE).await;
                    life.restart();
                    counts.restarts.fetch_add(1, Relaxed);
                }
            });
        });
    }

    pub fn health(&self) -> BTreeMap<String, ActorHealth> {
        let health = |counts: &Counts| {
            let restarts = counts.ends.load(Relaxed);
            ActorHealth { running: counts.restarts.load(Relaxed) >= restarts, restarts }
        };
        self.0.iter().map(|(kind, counts)| ((*kind).to_owned(), health(counts))).collect()
    }
}

/// Runs an endless task for as long as this life of the actor lasts, and restarts the actor if the task panics.
/// It is a task of its own, since each message to an actor polls all the actor's futures.
pub(crate) fn beside<A: Actor<Context = Context<A>>>(ctx: &mut Context<A>, task: impl Future + 'static) {
    let task = AbortOnDropHandle::new(actix::spawn(task.map(drop)));
    ctx.spawn(fut::wrap_future::<_, A>(task).map(|_, _, ctx| ctx.stop()));
}

#[cfg(test)]
mod tests {
    use actix::prelude::{ActorContext, Arbiter, Handler, Message, ResponseActFuture, fut};
    use tokio::sync::mpsc;

    use super::*;
    use crate::runtime::{Periodic, Ticker, takes_ticks};

    struct Fragile(mpsc::UnboundedSender<()>, Ticker);

    takes_ticks!(Fragile);

    impl Actor for Fragile {
        type Context = Context<Self>;
        fn started(&mut self, ctx: &mut Context<Self>) {
            self.start_passes(ctx);
        }
    }

    impl Periodic for Fragile {
        fn ticker(&mut self) -> &mut Ticker {
            &mut self.1
        }

        fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
            self.0.send(()).unwrap();
            Box::pin(fut::ready(Duration::from_secs(3600)))
        }
    }

    #[derive(Message)]
    #[rtype(result = "()")]
    struct End {
        panic: bool,
    }

    impl Handler<End> for Fragile {
        type Result = ();
        fn handle(&mut self, end: End, ctx: &mut Context<Self>) {
            assert!(!end.panic, "asked to panic");
            ctx.stop();
        }
    }

    #[actix::test]
    async fn an_actor_and_its_timer_come_back_after_a_panic_and_after_a_stop() {
        let thread = Thread { arbiter: Arbiter::current(), runtime: tokio::runtime::Handle::current() };
        let (sender, mut passes) = mpsc::unbounded_channel();
        let (mut supervisor, mailbox) = (Supervisor::default(), Mailbox::new());
        let actor = mailbox.address();
        supervisor.start("fragile", &thread, mailbox, Fragile(sender, Ticker::New));
        passes.recv().await;
        for panic in [true, false] {
            actor.do_send(End { panic });
            tokio::time::timeout(Duration::from_secs(10), passes.recv()).await.unwrap();
        }
        actor.do_send(crate::runtime::Tick);
        passes.recv().await;
        let health = supervisor.health()["fragile"];
        assert!(health.running && health.restarts == 2);
    }
}
