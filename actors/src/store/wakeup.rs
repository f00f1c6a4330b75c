//! Wake-ups within a replica and, by `NOTIFY`, between replicas.
//!
//! A wake-up only saves time: every actor also polls, so a lost one delays and never breaks.
//! `NOTIFY` has statements of its own, because a commit that holds one takes an instance-wide lock.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use actix::{Actor, Addr, AsyncContext, Context, Handler, Message, Recipient, ResponseActFuture, ResponseFuture, fut};
use futures_util::{
    FutureExt,
    future::{BoxFuture, OptionFuture, Shared, join},
};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::{sync::oneshot, time::sleep};
use uuid::Uuid;

use super::{Db, sql};
use crate::runtime::{POLL, Periodic, Ticker, beside, takes_ticks};

/// Keeps a payload under PostgreSQL's 8,000 bytes.
const IN_ONE_PAYLOAD: usize = 120;
const MAX_UNSENT: usize = 4096;
/// Keeps that lock from being taken all the time.
const BETWEEN_STATEMENTS: Duration = Duration::from_millis(10);

/// The names are sent to replicas of other versions too.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, Message)]
#[rtype(result = "()")]
pub(crate) enum Wakeup {
    /// A deployment can be started, adopted or cancelled.
    Dispatch,
    /// A deployment waits for room. A full replica need not read the queue.
    Queued,
    /// A lease was taken from its owner.
    Renew,
    /// A job was asked for or resumed.
    Jobs,
    /// A deployment has a new state or new log lines.
    Changed(Uuid),
    /// The windows of an alert's key have ended.
    Resolved(Uuid),
    /// There are new events.
    Events,
    /// A token was made or revoked.
    Tokens,
    /// A silence was made, changed or ended.
    Silences,
    /// A replica has started.
    Hello,
}

/// The actor for each kind of wake-up.
pub(crate) struct Subscribers {
    pub builds: Recipient<Wakeup>,
    pub leases: Recipient<Wakeup>,
    pub jobs: Recipient<Wakeup>,
    pub alerts: Recipient<Wakeup>,
    pub events: Recipient<Wakeup>,
    pub tokens: Recipient<Wakeup>,
    pub silences: Recipient<Wakeup>,
}

/// The address of the WakeupActor.
#[derive(Clone)]
pub(crate) struct Wakeups(pub Addr<WakeupActor>);

impl Wakeups {
    /// To this replica and its peers.
    pub fn send(&self, wakeups: impl IntoIterator<Item = Wakeup>) {
        self.announce(wakeups, true);
    }

    pub fn tell_peers(&self, wakeups: impl IntoIterator<Item = Wakeup>) {
        self.announce(wakeups, false);
    }

    /// Says that a statement has written events. Peers hear of them once they have their positions.
    pub fn wrote_events(&self) {
        self.0.do_send(Wakeup::Events);
    }

    fn announce(&self, wakeups: impl IntoIterator<Item = Wakeup>, here: bool) {
        let wakeups = Vec::from_iter(wakeups);
        if !wakeups.is_empty() {
            self.0.do_send(Announce { wakeups, here });
        }
    }

    /// Resolves at the deployment's next change. Call it before reading the deployment: the message is then
    /// ahead of any that tells of a change which the read missed.
    pub fn watch(&self, deployment: Uuid) -> oneshot::Receiver<()> {
        let (changed, receiver) = oneshot::channel();
        self.0.do_send(Watch { deployment, changed });
        receiver
    }

    pub fn set_has_peers(&self, has_peers: bool) {
        self.0.do_send(HasPeers(has_peers));
    }

    pub async fn flush(&self) {
        let _ = self.0.send(Flush).await;
    }
}

pub(crate) struct WakeupActor {
    db: Db,
    replica: Uuid,
    subscribers: Subscribers,
    /// A lone replica sends nothing.
    has_peers: bool,
    unsent: HashSet<Wakeup>,
    /// The statement in flight, for a flush to wait for.
    sending: Option<Shared<BoxFuture<'static, ()>>>,
    watchers: HashMap<Uuid, Vec<oneshot::Sender<()>>>,
    ticker: Ticker,
}

impl WakeupActor {
    pub fn new(db: Db, replica: Uuid, subscribers: Subscribers) -> Self {
        let unsent = HashSet::from([Wakeup::Hello]);
        Self {
            db,
            replica,
            subscribers,
            has_peers: false,
            unsent,
            sending: None,
            watchers: HashMap::new(),
            ticker: Ticker::New,
        }
    }

    fn send_unsent(&mut self) -> impl Future<Output = ()> + use<> {
        // A replica drops a whole payload that has a name it does not know, and format version 1 does not know these.
        let apart = Vec::from_iter(
            self.unsent.extract_if(|wakeup| matches!(wakeup, Wakeup::Events | Wakeup::Tokens | Wakeup::Silences)),
        );
        let (db, wakeups) = (self.db.clone(), Vec::from_iter(self.unsent.drain()));
        let payloads: Vec<String> = wakeups
            .chunks(IN_ONE_PAYLOAD)
            .chain(apart.chunks(IN_ONE_PAYLOAD))
            .map(|part| json!([self.replica, part]).to_string())
            .collect();
        async move {
            if !payloads.is_empty() {
                let _ = sql::send_wakeups(&db, &payloads).await;
                sleep(BETWEEN_STATEMENTS).await;
            }
        }
    }
}

async fn listen(db: Db, replica: Uuid, actor: Addr<WakeupActor>) {
    let heard = |payload: &str| match serde_json::from_str::<(Uuid, Vec<Wakeup>)>(payload) {
        Ok((sender, wakeups)) if sender != replica => wakeups.into_iter().for_each(|wakeup| actor.do_send(wakeup)),
        _ => {}
    };
    loop {
        let Err(error) = db.listen(heard).await;
        tracing::debug!(%error, "not listening for wake-ups");
        sleep(POLL).await;
    }
}

impl Actor for WakeupActor {
    type Context = Context<Self>;

    fn started(&mut self, ctx: &mut Context<Self>) {
        beside(ctx, listen(self.db.clone(), self.replica, ctx.address()));
        self.start_passes(ctx);
    }
}

takes_ticks!(WakeupActor);

impl Periodic for WakeupActor {
    fn ticker(&mut self) -> &mut Ticker {
        &mut self.ticker
    }

    fn pass(&mut self) -> ResponseActFuture<Self, Duration> {
        self.watchers.retain(|_, watchers| {
            watchers.retain(|watcher| !watcher.is_closed());
            !watchers.is_empty()
        });
        let sending = self.send_unsent().boxed().shared();
        Box::pin(fut::wrap_future(self.sending.insert(sending).clone().map(|()| POLL)))
    }
}

impl Handler<Wakeup> for WakeupActor {
    type Result = ();

    /// Passes it on within this replica.
    fn handle(&mut self, wakeup: Wakeup, _: &mut Context<Self>) {
        match wakeup {
            Wakeup::Dispatch | Wakeup::Queued => self.subscribers.builds.do_send(wakeup),
            Wakeup::Renew => self.subscribers.leases.do_send(wakeup),
            Wakeup::Jobs => self.subscribers.jobs.do_send(wakeup),
            Wakeup::Resolved(_) => self.subscribers.alerts.do_send(wakeup),
            Wakeup::Silences => self.subscribers.silences.do_send(wakeup),
            Wakeup::Tokens => self.subscribers.tokens.do_send(wakeup),
            Wakeup::Events => self.subscribers.events.do_send(wakeup),
            Wakeup::Changed(id) => {
                self.watchers.remove(&id).into_iter().flatten().for_each(|watcher| _ = watcher.send(()))
            }
            Wakeup::Hello => self.has_peers = true,
        }
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Announce {
    wakeups: Vec<Wakeup>,
    here: bool,
}

impl Handler<Announce> for WakeupActor {
    type Result = ();

    fn handle(&mut self, Announce { wakeups, here }: Announce, ctx: &mut Context<Self>) {
        if here {
            wakeups.iter().for_each(|wakeup| self.handle(*wakeup, ctx));
        }
        if self.has_peers && self.unsent.len() < MAX_UNSENT {
            self.unsent.extend(wakeups);
            self.tick(ctx);
        }
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Watch {
    deployment: Uuid,
    changed: oneshot::Sender<()>,
}

impl Handler<Watch> for WakeupActor {
    type Result = ();

    fn handle(&mut self, watch: Watch, _: &mut Context<Self>) {
        self.watchers.entry(watch.deployment).or_default().push(watch.changed);
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct HasPeers(bool);

impl Handler<HasPeers> for WakeupActor {
    type Result = ();

    fn handle(&mut self, HasPeers(has_peers): HasPeers, _: &mut Context<Self>) {
        self.has_peers = has_peers;
    }
}

#[derive(Message)]
#[rtype(result = "()")]
struct Flush;

impl Handler<Flush> for WakeupActor {
    type Result = ResponseFuture<()>;

    fn handle(&mut self, _: Flush, _: &mut Context<Self>) -> Self::Result {
        Box::pin(join(OptionFuture::from(self.sending.take()), self.send_unsent()).map(drop))
    }
}
