//! Long-lived actors: restarted after a stop or a panic, and driven by a repeating pass.
//!
//! actix's own `Supervisor` does not survive a panic, so each life is a task that is watched.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use actix::prelude::*;
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};
use tokio::{sync::Notify, time};
use utoipa::ToSchema;

use crate::threads::Thread;

const RESTART_PAUSE: Duration = Duration::from_millis(100);

/// The state of one long-lived actor.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, ToSchema)]
pub struct ActorHealth {
    pub running: bool,
    pub restarts: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Supervisor(Arc<Mutex<BTreeMap<&'static str, ActorHealth>>>);

/// The address of an actor's present life.
pub(crate) struct Supervised<A: Actor>(Arc<RwLock<Addr<A>>>);

impl<A: Actor> Supervised<A> {
    pub fn address(&self) -> Addr<A> {
        self.0.read().clone()
    }
}

impl Supervisor {
    /// Each life is made anew from `parts`.
    pub fn start<A, P>(&self, name: &'static str, thread: &Thread, parts: &P, make: fn(P) -> A) -> Supervised<A>
    where
        P: Clone + Send + 'static,
        A: Actor<Context = Context<A>>,
    {
        let (sender, mut mailbox) = dev::channel::channel(0);
        let current = Arc::new(RwLock::new(Addr::new(sender)));
        let (address, this, parts) = (current.clone(), self.clone(), parts.clone());
        self.report(name, true, 0);
        thread.arbiter.spawn_fn(move || {
            actix::spawn(async move {
                for restarts in 1..=u64::MAX {
                    let end = actix::spawn(Context::with_receiver(mailbox).into_future(make(parts.clone()))).await;
                    tracing::error!(actor = name, panicked = end.is_err(), "actor ended; restarting it");
                    // Messages sent during the pause wait for the next life.
                    let (sender, next) = dev::channel::channel(0);
                    (*address.write(), mailbox) = (Addr::new(sender), next);
                    this.report(name, false, restarts);
                    time::sleep(RESTART_PAUSE).await;
                    this.report(name, true, restarts);
                }
            });
        });
        Supervised(current)
    }

    fn report(&self, name: &'static str, running: bool, restarts: u64) {
        self.0.lock().insert(name, ActorHealth { running, restarts });
    }

    pub fn health(&self) -> BTreeMap<String, ActorHealth> {
        self.0.lock().iter().map(|(name, health)| ((*name).to_owned(), *health)).collect()
    }
}

/// An actor that does one pass at a time.
pub(crate) trait Periodic: Actor<Context = Context<Self>> {
    /// Resolves to the pause before the next pass.
    fn pass(&mut self) -> ResponseActFuture<Self, Duration>;

    /// Runs passes for the rest of this life. `wake` cuts a pause short.
    fn repeat(&mut self, ctx: &mut Context<Self>, wake: Arc<Notify>) {
        let rested = self.pass().then(move |pause, _, _| {
            fut::wrap_future(async move {
                let _ = time::timeout(pause, wake.notified()).await;
                wake
            })
        });
        ctx.spawn(rested.map(|wake, actor: &mut Self, ctx| actor.repeat(ctx, wake)));
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    struct Fragile(mpsc::UnboundedSender<()>);

    impl Actor for Fragile {
        type Context = Context<Self>;
        fn started(&mut self, ctx: &mut Context<Self>) {
            self.repeat(ctx, Arc::default());
        }
    }

    impl Periodic for Fragile {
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
        let supervisor = Supervisor::default();
        let actor = supervisor.start("fragile", &thread, &sender, Fragile);
        passes.recv().await;
        for panic in [true, false] {
            actor.address().do_send(End { panic });
            time::timeout(Duration::from_secs(10), passes.recv()).await.unwrap();
        }
        let health = supervisor.health()["fragile"];
        assert!(health.running && health.restarts == 2);
    }
}
