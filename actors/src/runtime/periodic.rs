//! Actors that work in passes: one at a time, after a pause or on a tick.

use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Context, Message, ResponseActFuture, SpawnHandle};

/// How often an actor makes a pass when nothing wakes it.
pub(crate) const POLL: Duration = Duration::from_secs(1);

/// Asks for a pass now.
#[derive(Message)]
#[rtype(result = "()")]
pub(crate) struct Tick;

#[derive(Default)]
pub(crate) enum Ticker {
    #[default]
    New,
    /// The timer starts the next pass.
    Paused(SpawnHandle),
    InPass,
    /// A tick came during the pass, which may have read its state too early.
    InPassAndTicked,
}

pub(crate) trait Periodic: Actor<Context = Context<Self>> {
    fn ticker(&mut self) -> &mut Ticker;

    /// Resolves to the pause before the next pass.
    fn pass(&mut self) -> ResponseActFuture<Self, Duration>;

    /// For `started`. A restart has dropped any pass and timer.
    fn start_passes(&mut self, ctx: &mut Context<Self>) {
        *self.ticker() = Ticker::New;
        self.tick(ctx);
    }

    fn tick(&mut self, ctx: &mut Context<Self>) {
        match std::mem::replace(self.ticker(), Ticker::InPass) {
            Ticker::New => {}
            Ticker::Paused(timer) => drop(ctx.cancel_future(timer)),
            Ticker::InPass | Ticker::InPassAndTicked => return *self.ticker() = Ticker::InPassAndTicked,
        }
        ctx.spawn(self.pass().map(|pause, this, ctx| {
            if pause.is_zero() || matches!(this.ticker(), Ticker::InPassAndTicked) {
                this.start_passes(ctx);
            } else {
                *this.ticker() = Ticker::Paused(ctx.run_later(pause, Self::tick));
            }
        }));
    }
}

/// Gives a [`Periodic`] actor its handler for [`Tick`].
macro_rules! takes_ticks {
    ($actor:ty) => {
        impl actix::Supervised for $actor {}

        impl actix::Handler<$crate::runtime::Tick> for $actor {
            type Result = ();

            fn handle(&mut self, _: $crate::runtime::Tick, ctx: &mut actix::Context<Self>) {
                $crate::runtime::Periodic::tick(self, ctx);
            }
        }
    };
}
pub(crate) use takes_ticks;
