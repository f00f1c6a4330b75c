//! Stops a deployment, whichever replica runs it.

use uuid::Uuid;

use super::{Deployment, GetDeployment, follow::unknown_deployment};
use crate::{Period, Result, hint::Hint, request::request, shared::Shared, text::line};

/// How long a forced cancel lets the build end in the ordinary way.
const LAST_CHANCE: Period = Period::secs(1);

/// Cancels a deployment. A running one keeps its app until the build has stopped.
#[derive(Clone, Debug)]
pub struct Cancel {
    pub id: Uuid,
    pub by: String,
    /// Free the app even if the build may still be running, relying on the fence.
    pub force: bool,
}

request!(Cancel => Deployment, |self, core| {
    line("caller's name", &self.by, 256)?;
    let deployment = self.write(&core.shared, false).await?;
    if !self.force || deployment.status.is_final() {
        return Ok(deployment);
    }
    GetDeployment { id: self.id, wait: LAST_CHANCE }.perform(core).await?;
    let deployment = self.write(&core.shared, true).await?;
    core.shared.hints.send(Hint::Renew);
    Ok(deployment)
});

impl Cancel {
    async fn write(&self, shared: &Shared, force: bool) -> Result<Deployment> {
        let deployment = shared.db.first("cancel", &[&self.id, &self.by, &force]).await?;
        shared.hints.send(Hint::Dispatch);
        shared.hints.send(Hint::Changed(self.id));
        deployment.ok_or_else(|| unknown_deployment(self.id))
    }
}
