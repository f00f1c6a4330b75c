//! The two statements behind a publish: the claim, and the read that explains a lost one.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use uuid::Uuid;

use super::{AppId, Deployment, Hold, IdempotencyKey, IfBusy, Publish, Slug, Status};
use crate::{
    availability::Stored,
    batch::{Batch, column},
    postgres::Db,
    postgres::IfLocked,
    text::Trusted,
};

/// A publish with the id that its deployment would get. The id is chosen first, so that a retry
/// after a lost reply recognises its own claim.
pub(crate) struct Order {
    pub id: Uuid,
    pub publish: Publish,
    pub default_slug: Slug,
    pub fingerprint: Option<Uuid>,
    pub rollback_of: Option<Uuid>,
}

impl Order {
    pub fn new(publish: Publish, fingerprint: Option<Uuid>, rollback_of: Option<Uuid>) -> Self {
        Self { id: Uuid::now_v7(), default_slug: publish.app.default_slug(), publish, fingerprint, rollback_of }
    }

    fn app(&self) -> &str {
        self.publish.app.as_str()
    }

    fn slug(&self) -> Option<&str> {
        self.publish.spec.slug.as_ref().map(Slug::as_str)
    }

    fn key(&self) -> Option<&str> {
        self.publish.idempotency_key.as_ref().map(IdempotencyKey::as_str)
    }
}

/// What every statement that grants a build's lease is told about its owner.
#[derive(Clone)]
pub(super) struct Owner {
    pub replica: Uuid,
    pub kind: &'static str,
    pub seconds: f64,
}

pub(super) struct Claims {
    pub db: Db,
    pub owner: Owner,
}

pub(super) struct Claim {
    pub order: Arc<Order>,
    /// The lease's token, if there is room to build at once.
    pub token: Option<Uuid>,
}

#[derive(Clone)]
pub(super) struct Won {
    pub deployment: Arc<Deployment>,
    pub waits_for_room: bool,
    /// The successor that it superseded.
    pub replaced: Option<Uuid>,
}

impl Batch for Claims {
    type Item = Claim;
    type Reply = Option<Won>;
    const WAITS_FOR_CROWD: bool = true;

    async fn run(&self, claims: &[Claim], if_locked: IfLocked) -> Stored<Vec<Option<Won>>> {
        let orders = column(claims, |claim| &*claim.order);
        let (params, exact_params): (Vec<_>, Vec<_>) =
            orders.iter().map(|order| order.publish.spec.params.columns()).unzip();
        let may_queue = orders.iter().filter(|order| order.publish.spec.if_busy == IfBusy::Queue);
        let rows = self
            .db
            .if_locked(if_locked)
            .call(
                "claim",
                &[
                    &column(&orders, |order| order.id),
                    &column(&orders, |order| order.app()),
                    &column(&orders, |order| order.slug()),
                    &column(&orders, |order| order.default_slug.as_str()),
                    &column(&orders, |order| order.publish.spec.revision.as_ref().map(|revision| revision.as_str())),
                    &params,
                    &exact_params,
                    &column(&orders, |order| order.publish.by.as_str()),
                    &column(&orders, |order| order.publish.spec.sequence),
                    &column(&orders, |order| order.rollback_of),
                    &column(&orders, |order| order.key()),
                    &column(&orders, |order| order.fingerprint),
                    &column(claims, |claim| claim.token),
                    &may_queue.map(|order| order.id).collect::<Vec<_>>(),
                    &self.owner.replica,
                    &self.owner.kind,
                    &self.owner.seconds,
                ],
            )
            .await?;
        let mut replies = vec![None; orders.len()];
        for row in &rows {
            let at = row.try_get::<_, i32>(0)? as usize - 1;
            replies[at] = Some(self.won(orders[at], row)?);
        }
        Ok(replies)
    }
}

impl Claims {
    fn won(&self, order: &Order, row: &tokio_postgres::Row) -> Stored<Won> {
        let Publish { app, spec, by, .. } = &order.publish;
        let (status, created_at): (&str, Timestamp) = (row.try_get(1)?, row.try_get(4)?);
        let building = status == Status::Building.as_str();
        let deployment = Deployment {
            id: order.id,
            app: app.clone(),
            slug: Slug::trusted(row.try_get(2)?),
            status: if building { Status::Building } else { Status::Queued },
            revision: spec.revision.clone(),
            params: spec.params.clone(),
            sequence: spec.sequence,
            fence: row.try_get(3)?,
            by: by.clone(),
            url: None,
            error: None,
            rollback_of: order.rollback_of,
            replaced_by: None,
            cancelled_by: None,
            replica: building.then_some(self.owner.replica),
            created_at,
            started_at: building.then_some(created_at),
            finished_at: None,
        };
        Ok(Won {
            deployment: Arc::new(deployment),
            waits_for_room: status == Status::Queued.as_str(),
            replaced: row.try_get(5)?,
        })
    }
}

pub(super) struct Looks(pub Db);

/// Asks what stands in an order's way.
pub(super) struct Probe {
    pub order: Arc<Order>,
    /// A claim for this order had an unknown outcome.
    pub unsure: bool,
}

impl Probe {
    /// Probes with the same question get the same answer.
    pub fn question(&self) -> impl std::hash::Hash + Eq + '_ {
        let order = &self.order;
        (order.slug(), order.key().map(|key| (key, &order.publish.by)), self.unsure.then_some(order.id))
    }
}

/// An app as one read found it.
#[derive(Default, Deserialize)]
pub(super) struct Sighting {
    /// None when the app does not exist.
    pub slug: Option<Slug>,
    pub sequence: Option<i64>,
    pub frozen: Option<Hold>,
    pub holder: Option<Arc<Deployment>>,
    /// The holder's token, if its lease has run out.
    pub dead: Option<Uuid>,
    pub slug_taken: bool,
    /// The deployment that this order, or its idempotency key, has made already.
    pub earlier: Option<Arc<Deployment>>,
    pub fingerprint: Option<Uuid>,
}

impl Batch for Looks {
    type Item = Probe;
    type Reply = Sighting;

    async fn run(&self, probes: &[Probe], if_locked: IfLocked) -> Stored<Vec<Sighting>> {
        self.0
            .if_locked(if_locked)
            .list(
                "look",
                &[
                    &column(probes, |probe| probe.order.app()),
                    &column(probes, |probe| probe.order.slug()),
                    &column(probes, |probe| probe.order.default_slug.as_str()),
                    &column(probes, |probe| probe.order.publish.by.as_str()),
                    &column(probes, |probe| probe.order.key()),
                    &column(probes, |probe| probe.unsure.then_some(probe.order.id)),
                ],
            )
            .await
    }
}

/// A holder whose lease has run out.
#[derive(Deserialize)]
pub(super) struct Dead {
    pub id: Uuid,
    pub token: Uuid,
    pub app: AppId,
}
