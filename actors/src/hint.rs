//! Wake-ups within a replica and, by `NOTIFY`, between replicas.
//!
//! A hint only saves time: every listener also polls, so a lost one delays and never breaks.
//! `NOTIFY` has statements of its own, because a commit that holds one takes an instance-wide lock.

use std::{
    collections::{HashMap, HashSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use actix::prelude::*;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, watch};
use uuid::Uuid;

use crate::{alert::Forget, postgres::Db, shared::Shared};

pub(crate) const ROUTINES: &[&str] = crate::postgres::routines!["send_hints"];
/// How often listeners look without a hint.
pub(crate) const POLL: Duration = Duration::from_secs(1);
/// Keeps a payload under PostgreSQL's 8,000 bytes.
const HINTS_IN_PAYLOAD: usize = 120;
const MAX_UNSENT: usize = 4096;
const SPACING: Duration = Duration::from_millis(10);

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Hint {
    /// A deployment can be started, adopted or cancelled.
    Dispatch,
    /// A deployment waits for room. A full replica need not look.
    Queued,
    /// A lease was taken from its owner.
    Renew,
    /// A job was asked for or resumed.
    Jobs,
    /// A deployment has a new state or new log lines.
    Changed(Uuid),
    /// An alert's key was resolved.
    Resolved(Uuid),
    /// A replica has started.
    Hello,
}

#[derive(Default)]
pub(crate) struct Hints {
    pub dispatch: Arc<Notify>,
    pub queued: Notify,
    pub renew: Arc<Notify>,
    pub jobs: Arc<Notify>,
    /// A lone replica sends nothing.
    pub has_peers: AtomicBool,
    watched: Mutex<HashMap<Uuid, watch::Sender<()>>>,
    unsent: Mutex<HashSet<Hint>>,
    to_send: Notify,
}

impl Hints {
    pub fn send(&self, hint: Hint) {
        self.apply(hint);
        self.tell_peers(hint);
    }

    pub fn tell_peers(&self, hint: Hint) {
        if self.has_peers.load(Relaxed) || hint == Hint::Hello {
            let mut unsent = self.unsent.lock();
            if unsent.len() < MAX_UNSENT && unsent.insert(hint) {
                self.to_send.notify_one();
            }
        }
    }

    fn apply(&self, hint: Hint) {
        match hint {
            Hint::Dispatch => self.dispatch.notify_one(),
            Hint::Queued => self.queued.notify_one(),
            Hint::Renew => self.renew.notify_one(),
            Hint::Jobs => self.jobs.notify_one(),
            Hint::Changed(id) => self.watched.lock().get(&id).map_or((), |sender| sender.send_replace(())),
            Hint::Resolved(_) => {}
            Hint::Hello => self.has_peers.store(true, Relaxed),
        }
    }

    /// Call this before reading the deployment, so that no change falls between the two.
    pub fn watch(&self, id: Uuid) -> Watch<'_> {
        Watch { hints: self, id, changes: self.watched.lock().entry(id).or_default().subscribe() }
    }

    pub async fn flush(&self, db: &Db, replica: Uuid) {
        let hints: Vec<Hint> = self.unsent.lock().drain().collect();
        let payloads: Vec<String> =
            hints.chunks(HINTS_IN_PAYLOAD).map(|part| serde_json::json!([replica, part]).to_string()).collect();
        if !payloads.is_empty() {
            let _ = db.call("send_hints", &[&db.namespace(), &payloads]).await;
        }
    }

    async fn forward(&self, db: &Db, replica: Uuid) -> ! {
        loop {
            self.to_send.notified().await;
            self.flush(db, replica).await;
            tokio::time::sleep(SPACING).await;
        }
    }
}

async fn listen(shared: &Shared) -> ! {
    let apply = |hint: Hint| match hint {
        Hint::Resolved(key) => shared.tell_alert_actor(Forget(key)),
        _ => shared.hints.apply(hint),
    };
    let heard = |payload: &str| match serde_json::from_str::<(Uuid, Vec<Hint>)>(payload) {
        Ok((sender, hints)) if sender != shared.settings.replica => hints.into_iter().for_each(apply),
        _ => {}
    };
    loop {
        let Err(error) = shared.db.listen(heard).await;
        tracing::debug!(%error, "not listening for hints");
        tokio::time::sleep(POLL).await;
    }
}

pub(crate) struct Watch<'a> {
    hints: &'a Hints,
    id: Uuid,
    changes: watch::Receiver<()>,
}

impl Watch<'_> {
    /// Resolves when it is worth reading the deployment again.
    pub async fn changed(&mut self) {
        let _ = tokio::time::timeout(POLL, self.changes.changed()).await;
    }
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watched = self.hints.watched.lock();
        // Let go under the lock, or two last watchers could each count the other.
        self.changes = watch::channel(()).1;
        if watched.get(&self.id).is_some_and(|sender| sender.is_closed()) {
            watched.remove(&self.id);
        }
    }
}

/// Carries hints to and from the other replicas, and finds out when PostgreSQL is back.
pub(crate) struct HintActor(pub Arc<Shared>);

impl Actor for HintActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        let shared = self.0.clone();
        ctx.spawn(fut::wrap_future(async move {
            let Shared { hints, db, settings, .. } = &*shared;
            hints.tell_peers(Hint::Hello);
            tokio::select! {
                never = hints.forward(db, settings.replica) => never,
                never = listen(&shared) => never,
                never = db.watch() => never,
            }
        }));
    }
}
