//! Finds or starts the ProjectPublisher of an app.

use std::{collections::HashMap, sync::Arc, time::Duration};

use actix::{Actor, Addr};
use parking_lot::Mutex;
use tokio::sync::oneshot;

use super::{
    AppId, Builds, PublishOutcome,
    apps::Reads,
    claim::{Looks, Order},
    follow::Follows,
    publisher::{ProjectPublisher, Waiter},
};
use crate::{Code, Error, Result, availability::StoreError, batch::Batcher, shared::Shared};

const ANSWER_LIMIT: Duration = Duration::from_secs(6);

struct Entry {
    address: Addr<ProjectPublisher>,
    sent: u64,
}

pub(crate) struct Registry {
    pub builds: Arc<Builds>,
    pub(super) looks: Batcher<Looks>,
    pub(super) follows: Batcher<Follows>,
    pub(super) reads: Batcher<Reads>,
    publishers: Mutex<HashMap<AppId, Entry>>,
}

impl Registry {
    pub fn new(builds: Arc<Builds>) -> Arc<Self> {
        let Shared { db, threads, .. } = &*builds.shared;
        Arc::new(Self {
            looks: Batcher::start(Looks(db.clone()), &threads.actors.runtime),
            follows: Batcher::start(Follows(db.clone()), &threads.actors.runtime),
            reads: Batcher::start(Reads(db.clone()), &threads.actors.runtime),
            publishers: Mutex::default(),
            builds,
        })
    }

    pub async fn submit(self: &Arc<Self>, order: Order) -> Result<PublishOutcome> {
        if self.builds.orchestrator.is_none() {
            return Err(Error::new(
                Code::NotConfigured,
                "No orchestrator is configured. Add a [publish] section with command = [\"./deploy.sh\"] or \
                 url = \"https://…\" to the config file, and restart Soloist.",
            ));
        }
        let (answer, answered) = oneshot::channel();
        let (this, waiter) = (self.clone(), Waiter { order: Arc::new(order), answer, unsure: false });
        self.builds.shared.threads.to_actors.pass(move || this.post(waiter));
        let outcome = match tokio::time::timeout(ANSWER_LIMIT, answered).await {
            Ok(answer) => answer.unwrap_or_else(|_| Err(Error::interrupted())),
            Err(late) => Err(StoreError::Unknown(late.to_string()).into()),
        };
        self.builds.shared.metrics.publishes.count(match &outcome {
            Ok(PublishOutcome::Accepted(_)) => "accepted",
            Ok(PublishOutcome::InProgress { .. }) => "in_progress",
            Err(_) => "refused",
        });
        outcome
    }

    fn post(self: &Arc<Self>, waiter: Waiter) {
        let app = &waiter.order.publish.app;
        let mut publishers = self.publishers.lock();
        // A publisher that panicked is no longer connected, and is replaced.
        if let Some(entry) = publishers.get_mut(app).filter(|entry| entry.address.connected()) {
            entry.sent += 1;
            return entry.address.do_send(waiter);
        }
        let (app, address) = (app.clone(), ProjectPublisher::new(app.clone(), self.clone()).start());
        address.do_send(waiter);
        publishers.insert(app, Entry { address, sent: 1 });
    }

    /// Lets an idle publisher go, unless a request is still on its way to it.
    pub(super) fn retire(&self, app: &AppId, received: u64) -> bool {
        let mut publishers = self.publishers.lock();
        let done = publishers.get(app).is_none_or(|entry| entry.sent == received);
        if done {
            publishers.remove(app);
        }
        done
    }
}
