//! The claim: the one statement that decides who publishes an app.

use std::{collections::HashSet, sync::Arc};

use tokio_postgres::Row;
use uuid::Uuid;

use crate::{
    build::{Builds, Granted, sql::Grant},
    lease::Reservation,
    publish::{IfBusy, LeaseRequest, Publish},
    store::{Batch, Db, IfLocked, StoreError, Stored, Wakeup, Wakeups, call, column},
    value::{Deployment, IdempotencyKey, Revision, Runner, Slug, Status, Tenant, Trusted, UserName},
};

/// A publish with the id that its deployment would get. The id is chosen first, so that a retry
/// after a lost reply recognises its own claim.
pub(crate) struct Candidate {
    pub id: Uuid,
    pub publish: Publish,
    pub default_slug: Slug,
    pub fingerprint: Option<Uuid>,
    pub rollback_of: Option<Uuid>,
}

impl Candidate {
    pub fn new(publish: Publish, fingerprint: Option<Uuid>, rollback_of: Option<Uuid>) -> Self {
        Self { id: Uuid::now_v7(), default_slug: publish.app.default_slug(), publish, fingerprint, rollback_of }
    }

    pub(super) fn slug(&self) -> Option<&str> {
        self.publish.spec.slug.as_ref().map(Slug::as_str)
    }

    /// None unless its caller runs it.
    pub fn command(&self) -> Option<&str> {
        self.lease().map(LeaseRequest::command)
    }

    fn lease(&self) -> Option<&LeaseRequest> {
        self.publish.spec.lease.as_ref()
    }

    pub(super) fn key(&self) -> Option<&str> {
        self.publish.idempotency_key.as_ref().map(IdempotencyKey::as_str)
    }
}

pub(crate) struct Claims {
    pub db: Db,
    pub builds: Builds,
    pub wakeups: Wakeups,
}

impl Batch for Claims {
    type Item = Arc<Candidate>;
    /// None for a loser.
    type Reply = Option<Arc<Deployment>>;

    /// Where there is room, the claim also takes the build, which gives 26% more builds a second.
    /// The build then starts whether or not anyone awaits the answer.
    async fn run(&self, candidates: &[Self::Item], if_locked: IfLocked) -> Stored<Vec<Self::Reply>> {
        let for_server = candidates.iter().filter(|candidate| candidate.lease().is_none()).count();
        // Only the statement that gives places out counts each tenant's builds.
        let wanted = if self.builds.per_tenant.is_some() { 0 } else { for_server };
        let reservation = self.builds.room.try_reserve(wanted, Uuid::new_v4());
        let won = self.claim(&self.db.if_locked(if_locked), candidates, reservation.as_ref()).await;
        // After a rollback the places are freed here, so that the retry finds them.
        if let Some(reservation) = reservation
            && matches!(won, Ok(_) | Err(StoreError::Unknown(_)))
        {
            let grants = won.as_ref().map_err(StoreError::clone).map(|won| {
                let building = won.iter().flatten().filter(|deployment| deployment.replica.is_some());
                building.map(|deployment| Grant { deployment: deployment.clone(), seconds: 0.0 }).collect()
            });
            self.builds.actor.do_send(Granted { reservation, grants, adopted: false });
        }
        won
    }
}

impl Claims {
    async fn claim(
        &self,
        db: &Db,
        all: &[Arc<Candidate>],
        reservation: Option<&Reservation>,
    ) -> Stored<Vec<Option<Arc<Deployment>>>> {
        let (params, exact_params): (Vec<_>, Vec<_>) = all.iter().map(|one| one.publish.spec.params.columns()).unzip();
        let may_queue = all.iter().filter(|one| one.publish.spec.if_busy == IfBusy::Queue);
        let overrides = all.iter().filter(|one| one.publish.spec.override_freeze);
        let mut places = reservation.into_iter().flat_map(|room| std::iter::repeat_n(room.token, room.places()));
        let tokens = column(all, |one| one.lease().map(|lease| lease.token).or_else(|| places.next()));
        let has_callers = all.iter().any(|one| one.lease().is_some());
        let length = |one: &Arc<Candidate>| Some(format!("{}ms", one.lease()?.length?.0.as_millis()));
        let owner = self.builds.owner;
        let rows = call!(db, claim(
            ids: column(all, |one| one.id),
            apps: column(all, |one| one.publish.app.as_str()),
            slugs: column(all, |one| one.slug()),
            default_slugs: column(all, |one| one.default_slug.as_str()),
            revisions: column(all, |one| one.publish.spec.revision.as_ref().map(Revision::as_str)),
            params, exact_params,
            bys: column(all, |one| one.publish.by.as_str()),
            sequences: column(all, |one| one.publish.spec.sequence),
            rollbacks: column(all, |one| one.rollback_of),
            keys: column(all, |one| one.key()),
            fingerprints: column(all, |one| one.fingerprint),
            tokens,
            tenants: column(all, |one| one.publish.spec.tenant.as_ref().map(Tenant::as_str)),
            users: column(all, |one| one.publish.spec.on_behalf_of.as_ref().map(UserName::as_str)),
            leases: has_callers.then(|| column(all, length)),
            commands: has_callers.then(|| column(all, |one| one.command())),
            overrides: Vec::from_iter(overrides.map(|one| one.id)),
            may_queue: Vec::from_iter(may_queue.map(|one| one.id)),
            replica: owner.replica, kind: owner.kind(), seconds: owner.seconds,
        ));
        let (mut won, mut wakeups) = (vec![None; all.len()], HashSet::new());
        for row in &rows.0 {
            let at = row.try_get::<_, i32>("at")? as usize - 1;
            let deployment = won[at].insert(Arc::new(self.deployment(&all[at], row)?));
            if deployment.overrides_freeze {
                tracing::info!(by = deployment.by, app = %deployment.app, deployment = %deployment.id, "freeze overridden");
            }
            wakeups.extend(row.try_get::<_, Option<Uuid>>("replaced")?.map(Wakeup::Changed));
            wakeups.extend((row.try_get::<_, &str>("status")? == Status::Queued.as_str()).then_some(Wakeup::Queued));
        }
        self.wakeups.send(wakeups);
        if !rows.0.is_empty() {
            self.wakeups.wrote_events();
        }
        Ok(won)
    }

    /// The statement gives only what the candidate does not hold already.
    fn deployment(&self, candidate: &Candidate, row: &Row) -> Stored<Deployment> {
        let (Publish { app, spec, by, .. }, created_at) = (&candidate.publish, row.try_get("created_at")?);
        let building = row.try_get::<_, &str>("status")? == Status::Building.as_str();
        Ok(Deployment {
            status: if building { Status::Building } else { Status::Queued },
            revision: spec.revision.clone(),
            params: spec.params.clone(),
            sequence: spec.sequence,
            on_behalf_of: spec.on_behalf_of.clone(),
            tenant: spec.tenant.as_ref().map_or(by.as_str(), Tenant::as_str).into(),
            fence: row.try_get("fence")?,
            rollback_of: candidate.rollback_of,
            replica: (building && spec.lease.is_none()).then_some(self.builds.owner.replica),
            runner: if spec.lease.is_some() { Runner::Caller } else { Runner::Server },
            lease: candidate.lease().and_then(|lease| lease.length),
            command: candidate.command().map(str::to_owned),
            overrides_freeze: row.try_get("overrides_freeze")?,
            created_app: row.try_get("created_app")?,
            started_at: building.then_some(created_at),
            names_slug: spec.slug.is_some(),
            ..Deployment::queued(candidate.id, Slug::trusted(row.try_get("slug")?), app.clone(), by.clone(), created_at)
        })
    }
}
