//! Which replicas are there. One that is absent loses its remote builds to the others.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use utoipa::ToSchema;
use uuid::Uuid;

use super::sql;
use crate::{
    store::{Db, Stored, Wakeup, Wakeups},
    value::{Page, Rest, Result},
};

/// Lists the replicas that were seen in the last ten minutes and did not stop cleanly.
#[derive(Clone, Debug)]
pub struct ListReplicas;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Replica {
    pub id: Uuid,
    pub name: String,
    pub version: String,
    /// It was seen within six seconds.
    pub present: bool,
    pub draining: bool,
    /// Builds and job runs that it holds.
    pub leases: u64,
    pub started_at: Timestamp,
    pub seen_at: Timestamp,
}

/// Frees a dead replica's claims at once, without waiting for their leases.
///
/// Send it only when the replica and all the work that it started are certainly gone.
#[derive(Clone, Debug)]
pub struct DeclareDead {
    pub replica: Uuid,
    #[doc(hidden)]
    pub _rest: Rest,
}

impl DeclareDead {
    pub fn new(replica: Uuid) -> Self {
        Self { replica, _rest: Rest }
    }
}

/// This replica's row in the table of replicas.
#[derive(Clone)]
pub(crate) struct Presence {
    pub db: Db,
    pub wakeups: Wakeups,
    pub replica: Uuid,
    pub name: String,
    pub draining: CancellationToken,
}

impl Presence {
    /// Also reads PostgreSQL's clock, and whether there are peers.
    pub async fn show(&self) -> Stored<()> {
        let (db, asked) = (self.db.reserved(), Instant::now());
        let (clock, has_peers) =
            sql::show_presence(&db, self.replica, &self.name, self.draining.is_cancelled()).await?;
        db.clock().set(clock, asked);
        self.wakeups.set_has_peers(has_peers);
        Ok(())
    }

    pub async fn list(&self) -> Result<Page<Replica>> {
        Ok(sql::list_replicas(&self.db).await?.into())
    }

    /// Removes this replica's row, so that its remote builds are adopted.
    pub async fn withdraw(&self) {
        let _ = self.remove(self.replica, false).await;
    }

    pub async fn declare_dead(&self, request: DeclareDead) -> Result<()> {
        self.remove(request.replica, true).await
    }

    async fn remove(&self, replica: Uuid, work_is_gone: bool) -> Result<()> {
        sql::remove_replica(&self.db, replica, work_is_gone).await?;
        self.wakeups.send([Wakeup::Dispatch, Wakeup::Jobs]);
        Ok(())
    }
}
