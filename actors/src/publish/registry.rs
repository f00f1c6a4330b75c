//! The RegistryActor: finds or starts the ProjectPublisher of an app, and lets an idle one go.

use std::collections::HashMap;

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, Supervised};
use tokio::runtime::Handle;

use super::{ProjectPublisher, PublisherStore, Submit, sql};
use crate::{build::BuildWriter, store::Batcher, value::AppId};

pub(crate) struct RegistryActor {
    store: PublisherStore,
    publishers: HashMap<AppId, Entry>,
}

struct Entry {
    address: Addr<ProjectPublisher>,
    sent: u64,
}

impl RegistryActor {
    pub fn new(claims: sql::Claims, writer: BuildWriter, runtime: &Handle) -> Self {
        let inspections = Batcher::start(sql::Inspections(claims.db.clone()), runtime);
        let store = PublisherStore { inspections, claims: Batcher::start(claims, runtime), writer };
        Self { store, publishers: HashMap::new() }
    }
}

impl Actor for RegistryActor {
    type Context = Context<Self>;
}

impl Supervised for RegistryActor {}

impl Handler<Submit> for RegistryActor {
    type Result = ();

    fn handle(&mut self, submit: Submit, ctx: &mut Context<Self>) {
        let app = &submit.candidate.publish.app;
        // A publisher that panicked is no longer connected, and is replaced.
        if let Some(entry) = self.publishers.get_mut(app).filter(|entry| entry.address.connected()) {
            entry.sent += 1;
            return entry.address.do_send(submit);
        }
        let (app, address) =
            (app.clone(), ProjectPublisher::new(app.clone(), self.store.clone(), ctx.address()).start());
        address.do_send(submit);
        self.publishers.insert(app, Entry { address, sent: 1 });
    }
}

/// A publisher has answered the `received` requests that it got.
#[derive(Message)]
#[rtype(result = "()")]
pub(super) struct Idle {
    pub app: AppId,
    pub received: u64,
}

impl Handler<Idle> for RegistryActor {
    type Result = ();

    /// Unless a request is on its way to the publisher, this drops its only address, which stops it.
    fn handle(&mut self, Idle { app, received }: Idle, _: &mut Context<Self>) {
        if self.publishers.get(&app).is_some_and(|entry| entry.sent == received) {
            self.publishers.remove(&app);
        }
    }
}
