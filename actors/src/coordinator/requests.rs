//! Every request: its reply, the permission that it needs, and who answers it.

use std::sync::Arc;

use actix::Message;

use super::{GetHealth, GetMetrics, Health, HealthCheck, Metrics, Prune, Pruner};
use crate::{
    access::{Action, Caller, Permission, Scope},
    alert::{
        Alert, Alerts, CreateSilence, EndSilence, GetSilence, Incident, ListAlerts, ListIncidents, ListSilences,
        PrometheusAlert, Raise, RaiseOutcome, Resolve, ResolveOutcome, RetryDeliveries, Silences, SinkAnswer, TestSink,
    },
    build::{AppendLog, CallerBuilds, FinishBuild, LeaseState, LogOffset, RenewLease, StartBuild},
    event::{EventPage, Feed, ListEvents},
    job::{Jobs, ListJobs, ListRuns, PauseJob, ResumeJob, RunJob},
    lease::{DeclareDead, ListReplicas, Presence, Replica},
    publish::{
        Apps, Cancel, DeleteApp, Deployments, Freeze, GetApp, GetDeployment, GetResult, ListApps, ListDeployments,
        LogPage, Publish, PublishOutcome, Publishing, ReadLog, ResetSequence, Rollback, Unfreeze,
    },
    store::Wakeups,
    token::{CreateToken, ListTokens, NewToken, RevokeToken, Tokens},
    value::{
        App, AppPattern, Deployment, Error, JobState, Page, Period, Result, Retry, Run, Silence, Token, Workspace,
    },
    workspace::{DeleteWorkspace, GetWorkspace, ListWorkspaces, PutWorkspace, Workspaces},
};

/// A message for [`Coordinator::send`](crate::Coordinator::send), or for its actix address.
pub trait Request: Message<Result = Result<Self::Reply>> + Send + Sync + Sized + 'static {
    type Reply: Send + 'static;

    #[doc(hidden)]
    fn permission(&self) -> Permission<'_>;

    #[doc(hidden)]
    fn perform(self, handlers: &Handlers, caller: &Caller) -> impl Future<Output = Result<Self::Reply>> + Send;

    #[doc(hidden)]
    fn quota(&self) -> Quota {
        Quota::Requests
    }

    /// Makes it the caller's own request.
    #[doc(hidden)]
    fn attribute(&mut self, caller: &Caller) -> Result<()>;
}

/// Which limit a request counts against.
pub enum Quota {
    Requests,
    /// Long waits are counted apart, so that followers cannot keep other requests out.
    Waits,
    /// Health and metrics matter most when the replica is at its limits.
    Unlimited,
}

impl Quota {
    fn of_wait(wait: Period) -> Self {
        if wait.0.is_zero() { Self::Requests } else { Self::Waits }
    }
}

/// Those who answer requests.
pub struct Handlers {
    pub(super) publishing: Publishing,
    pub(super) apps: Apps,
    pub(super) deployments: Deployments,
    pub(super) caller_builds: CallerBuilds,
    pub(super) feed: Feed,
    pub(super) tokens: Tokens,
    pub(super) alerts: Alerts,
    pub(super) silences: Silences,
    pub(super) wakeups: Wakeups,
    pub(super) jobs: Jobs,
    pub(super) workspaces: Workspaces,
    pub(super) presence: Presence,
    pub(super) health: HealthCheck,
    pub(super) metrics: Metrics,
    pub(super) pruner: Pruner,
}

/// In every row `$it` names the request, `$to` the handlers and `$caller` the caller, and `$by` its name.
/// `signed` is the field for the caller's
/// name, and `among` the one for the caller's apps.
macro_rules! requests {
    (|$it:ident, $to:ident, $caller:ident, $by:ident| $(
        $request:ty => $reply:ty, ($action:expr, $scope:expr), $answer:expr $(, quota: $quota:expr)?
        $(, signed: $signed:ident)? $(, among: $among:ident)?;
    )*) => {$(
        impl Message for $request {
            type Result = Result<$reply>;
        }

        #[allow(unused_variables, reason = "not every row uses the request")]
        impl Request for $request {
            type Reply = $reply;

            fn permission(&self) -> Permission<'_> {
                let $it = self;
                Permission($action, $scope)
            }

            async fn perform(self, $to: &Handlers, $caller: &Caller) -> Result<$reply> {
                let ($it, $by) = (self, $caller.name.as_str());
                $answer
            }

            $(fn quota(&self) -> Quota {
                let $it = self;
                $quota
            })?

            fn attribute(&mut self, caller: &Caller) -> Result<()> {
                $(self.$signed.clone_from(&caller.name);)?
                $(narrow(&mut self.$among, caller)?;)?
                Ok(())
            }
        }
    )*};
}

requests! { |it, to, caller, by|
    Publish => PublishOutcome, (Action::publish(it.spec.override_freeze), Scope::App(&it.app)), {
        to.apps.check_slug(caller, &it.app, it.spec.slug.as_ref()).await?;
        to.publishing.publish(it, caller).await
    }, signed: by;
    Rollback => PublishOutcome, (Action::publish(it.override_freeze), Scope::App(&it.app)),
        to.publishing.roll_back(it, caller).await, signed: by;

    GetApp => App, (Action::Read, Scope::App(&it.0)), to.apps.get(it).await;
    ListApps => Page<App>, (Action::Read, Scope::OwnApps), to.apps.list(it).await, among: among;
    ListDeployments => Page<Deployment>, (Action::Read, Scope::App(&it.app)), to.apps.history(it).await;
    Freeze => App, (Action::Admin, Scope::App(&it.app)), {
        to.apps.check_slug(caller, &it.app, None).await?;
        to.apps.freeze(it).await
    }, signed: by;
    Unfreeze => App, (Action::Admin, Scope::App(&it.0)), to.apps.unfreeze(it, by).await;
    ResetSequence => App, (Action::Admin, Scope::App(&it.app)), to.apps.reset_sequence(it, by).await;
    DeleteApp => (), (Action::Admin, Scope::App(&it.0)), to.apps.delete(it, by).await;

    GetDeployment => Deployment, (Action::Read, Scope::Deployment(it.id)), to.deployments.get(it).await,
        quota: Quota::of_wait(it.wait);
    GetResult => Deployment, (Action::Read, Scope::Deployment(it.id)), to.deployments.result(it).await,
        quota: Quota::of_wait(it.wait);
    ReadLog => Arc<LogPage>, (Action::Read, Scope::Deployment(it.id)), to.deployments.read_log(it).await,
        quota: Quota::of_wait(it.wait);
    Cancel => Deployment, (Action::publish(it.force), Scope::Deployment(it.id)),
        to.deployments.cancel(it).await, signed: by;

    StartBuild => LeaseState, (Action::Publish, Scope::Deployment(it.id)), to.caller_builds.start(it).await,
        quota: Quota::of_wait(it.wait);
    RenewLease => LeaseState, (Action::Publish, Scope::Deployment(it.id)), to.caller_builds.renew(it).await,
        quota: Quota::of_wait(it.wait);
    AppendLog => LogOffset, (Action::Publish, Scope::Deployment(it.id)), to.caller_builds.append(it).await;
    FinishBuild => Deployment, (Action::Publish, Scope::Deployment(it.id)), to.caller_builds.finish(it, by).await;

    ListEvents => EventPage, (Action::Read, Scope::OwnApps), to.feed.list(it).await,
        quota: Quota::of_wait(it.wait), among: among;

    CreateToken => NewToken, (Action::Admin, Scope::OwnApps), to.tokens.create(it, caller).await;
    ListTokens => Page<Token>, (Action::Admin, Scope::OwnApps), to.tokens.list(it, caller).await;
    RevokeToken => Token, (Action::Admin, Scope::OwnApps), to.tokens.revoke(it, caller).await;

    Raise => RaiseOutcome, (Action::Alert, Scope::AllApps), to.alerts.raise(it).await;
    Resolve => ResolveOutcome, (Action::Alert, Scope::AllApps), to.alerts.resolve(it).await;
    PrometheusAlert => (), (Action::Alert, Scope::AllApps), to.alerts.take(it).await;
    TestSink => SinkAnswer, (Action::Alert, Scope::AllApps), to.alerts.test_sink(it).await;
    ListAlerts => Page<Alert>, (Action::ReadAlerts, Scope::AllApps), to.alerts.list(it).await;
    ListIncidents => Page<Incident>, (Action::ReadAlerts, Scope::AllApps), to.alerts.list_incidents(it).await;
    RetryDeliveries => Retry, (Action::Alert, Scope::AllApps), to.alerts.retry(it, by, &to.wakeups).await;

    CreateSilence => Silence, (Action::Alert, Scope::AllApps), to.silences.create(it, by).await;
    EndSilence => Silence, (Action::Alert, Scope::AllApps), to.silences.end(it, by).await;
    GetSilence => Silence, (Action::ReadAlerts, Scope::AllApps), to.silences.get(it).await;
    ListSilences => Page<Silence>, (Action::ReadAlerts, Scope::AllApps), to.silences.list(it).await;

    ListJobs => Page<JobState>, (Action::Read, Scope::AllApps), to.jobs.list().await;
    ListRuns => Page<Run>, (Action::Read, Scope::AllApps), to.jobs.list_runs(it).await;
    RunJob => JobState, (Action::Admin, Scope::AllApps), to.jobs.run_now(it, by).await;
    PauseJob => JobState, (Action::Admin, Scope::AllApps), to.jobs.pause(it).await, signed: by;
    ResumeJob => JobState, (Action::Admin, Scope::AllApps), to.jobs.resume(it, by).await;

    GetWorkspace => Workspace, (Action::Read, Scope::AllApps), to.workspaces.get(it).await;
    ListWorkspaces => Page<Workspace>, (Action::Read, Scope::AllApps), to.workspaces.list(it).await;
    PutWorkspace => Workspace, (Action::Admin, Scope::AllApps), to.workspaces.put(it, by).await;
    DeleteWorkspace => Workspace, (Action::Admin, Scope::AllApps), to.workspaces.delete(it, by).await;

    GetHealth => Health, (Action::Read, Scope::AllApps), Ok(to.health.read()), quota: Quota::Unlimited;
    GetMetrics => String, (Action::Read, Scope::AllApps), to.metrics.render(to.health.read()).await,
        quota: Quota::Unlimited;
    ListReplicas => Page<Replica>, (Action::Read, Scope::AllApps), to.presence.list().await;
    DeclareDead => (), (Action::Admin, Scope::AllApps), to.presence.declare_dead(it).await;
    Prune => (), (Action::Admin, Scope::AllApps), Ok(to.pruner.prune().await?);
}

fn narrow(among: &mut Option<Vec<AppPattern>>, caller: &Caller) -> Result<()> {
    if let Some(own) = &caller.apps
        && among.replace(own.clone()).is_some()
    {
        return Err(Error::invalid("The caller is limited to its apps already. Leave `among` out."));
    }
    Ok(())
}
