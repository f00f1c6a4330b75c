//! The handle that every caller uses.

use std::sync::Arc;

use actix::{Actor, Addr, Context, Handler, Recipient};
use tokio::sync::Semaphore;
use tokio_util::sync::DropGuard;
use uuid::Uuid;

use super::{Handlers, Quota, Request, Stopper};
use crate::{
    access::{Action, Caller},
    event::ListEvents,
    publish::GetDeployment,
    runtime::POLL,
    value::{Error, Event, Period, Result, Role},
};

/// A cloneable handle to one replica's actors.
///
/// Dropping the last one halts them as a crash would. [`stop`](Self::stop) first, to hand over.
#[derive(Clone)]
pub struct Coordinator(Arc<Inner>);

struct Inner {
    handlers: Handlers,
    stopper: Stopper,
    embedded: Caller,
    requests: Semaphore,
    waits: Semaphore,
    _halt: DropGuard,
}

impl Coordinator {
    pub(super) fn new(handlers: Handlers, stopper: Stopper, max_requests: usize, halt: DropGuard) -> Self {
        let (requests, waits) = (Semaphore::new(max_requests), Semaphore::new(max_requests * 4));
        Self(Arc::new(Inner {
            handlers,
            stopper,
            embedded: Caller::new("embedded", Role::Admin),
            requests,
            waits,
            _halt: halt,
        }))
    }

    /// Sends a typed message, from any thread with a Tokio runtime, and gives its reply.
    ///
    /// The event of a message that has no `by` names `embedded`. [`send_as`](Self::send_as) gives it a name.
    pub async fn send<R: Request>(&self, request: R) -> Result<R::Reply> {
        self.perform(request, &self.0.embedded).await
    }

    /// Sends a message if `caller` may, and in the caller's name. A list is narrowed to the caller's apps.
    pub async fn send_as<R: Request>(&self, caller: &Caller, mut request: R) -> Result<R::Reply> {
        self.authorize(caller, &request).await?;
        request.attribute(caller)?;
        if caller.token.is_none() || !matches!(request.quota(), Quota::Waits) {
            return self.perform(request, caller).await;
        }
        let until_revoked = async {
            tokio::select! {
                reply = self.perform(request, caller) => reply,
                error = self.0.handlers.tokens.ended(caller) => Err(error),
            }
        };
        Box::pin(until_revoked).await
    }

    /// The caller whose token, made by [`CreateToken`](crate::CreateToken), has this secret. Call it for each request.
    pub async fn identify(&self, secret: &str) -> Result<Arc<Caller>> {
        self.0.handlers.tokens.identify(secret).await
    }

    /// Refuses a caller whose token has ended, or may have. Every request does this by itself, except those for alerts.
    pub async fn confirm(&self, caller: &Caller) -> Result<()> {
        self.0.handlers.tokens.check(caller, false).await
    }

    /// For a sign-in that names a token by its id: the caller, and the stored hash of its secret to sign with. Whoever can
    /// read the database has that hash too, so add a secret of your own.
    pub async fn find_token(&self, id: Uuid) -> Result<(Arc<Caller>, [u8; 32])> {
        self.0.handlers.tokens.find(id).await
    }

    async fn perform<R: Request>(&self, request: R, caller: &Caller) -> Result<R::Reply> {
        let permit = match request.quota() {
            Quota::Requests => Some(self.0.requests.try_acquire()),
            Quota::Waits => Some(self.0.waits.try_acquire()),
            Quota::Unlimited => None,
        };
        let _permit = permit.transpose().map_err(|_| Error::overloaded())?;
        request.perform(&self.0.handlers, caller).await
    }

    /// Sends `recipient` each event that `list` asks for, in order, and the next only when it has handled the last.
    ///
    /// It outlasts outages, and returns when the recipient or the coordinator has stopped. To go on after a restart,
    /// store each event's id with what you did about it, and pass the last one as the cursor.
    pub async fn forward_events(&self, list: ListEvents, recipient: Recipient<Event>) -> Result<()> {
        let mut list = ListEvents { wait: Period::secs(5), limit: list.limit.or(Some(1000)), ..list };
        while recipient.connected() && !self.has_stopped() {
            match self.send(list.clone()).await {
                Ok(page) => {
                    for event in page.items {
                        let Ok(()) = recipient.send(event).await else { return Ok(()) };
                    }
                    list.cursor = Some(page.next);
                }
                Err(error) if error.code.is_temporary() => tokio::time::sleep(POLL).await,
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Refuses what `caller` may not send, without sending it.
    pub async fn authorize<R: Request>(&self, caller: &Caller, request: &R) -> Result<()> {
        let app_of = async |id: Uuid| Ok(self.send(GetDeployment { id, wait: Period::default() }).await?.app);
        let permission = request.permission();
        if caller.token.is_some() {
            let works_in_outage = matches!(permission.0, Action::Alert) || matches!(request.quota(), Quota::Unlimited);
            self.0.handlers.tokens.check(caller, works_in_outage).await?;
            self.0.handlers.tokens.note_use(caller);
        }
        caller.check(permission, app_of).await
    }

    /// An actix address that takes the same messages. Call it within an actix system.
    pub fn address(&self) -> Addr<Self> {
        self.clone().start()
    }

    /// Fails readiness and starts no more builds or job runs here. Requests are still answered.
    pub fn drain(&self) {
        self.0.stopper.shutdown.draining.cancel();
    }

    pub fn is_draining(&self) -> bool {
        self.0.stopper.shutdown.draining.is_cancelled()
    }

    /// Whether [`stop`](Self::stop) has let its followers go. They should resume on another replica.
    pub fn has_stopped(&self) -> bool {
        self.0.stopper.shutdown.released.is_cancelled()
    }

    /// Ends the drain period now.
    pub fn interrupt(&self) {
        self.0.stopper.shutdown.interrupted.cancel();
    }

    /// Hands remote builds over, and waits for local builds and job runs. Those that outlast the
    /// drain period are stopped, and their claims are freed. Tells whether that is all on record.
    pub async fn stop(&self) -> bool {
        self.0.stopper.stop(&self.0.handlers.alerts, &self.0.handlers.presence).await
    }
}

impl Actor for Coordinator {
    type Context = Context<Self>;
}

impl<R: Request> Handler<R> for Coordinator {
    type Result = actix::Response<Result<R::Reply>>;

    fn handle(&mut self, request: R, _: &mut Context<Self>) -> Self::Result {
        let this = self.clone();
        actix::Response::fut(async move { this.send(request).await })
    }
}
