//! `run`: claims an app, and runs its deploy command on this machine.
//!
//! The command runs under the same watchdog as a replica's builds, so it is dead before the lease ends. An outage that
//! is shorter than the lease only delays the log and the result.

mod lease;
mod log;

use std::{ffi::OsString, os::unix::ffi::OsStrExt, process::ExitCode, time::Duration};

use anyhow::{Result, bail};
use clap::Args;
use sha2::{Digest, Sha256};
use soloist_actors::{BuildEnd, Deployment, FinalStatus, FinishBuild, LeaseRequest, Period, Revision, Status};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use self::{
    lease::{Lease, Turn},
    log::Log,
};
use super::{
    TRY_LATER,
    api::Api,
    follow,
    publish::{Answer, Manner, Release, watch},
    show,
    signals::{INTERRUPTED, Signals},
};
use crate::drivers::{
    Program,
    process::{Clocks, Exit},
    secret_variables::SecretVariables,
};

/// For the last requests, after a signal or past the deadline. With the default grace, a stop then takes under 10 s.
const LAST_CHANCE: Duration = Duration::from_secs(3);
/// A wrapper such as npm passes on the same Ctrl-C that the terminal has sent.
const SAME_KEY_PRESS: Duration = Duration::from_millis(500);

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    release: Release,
    /// Run the command with the revision and params of an earlier release
    #[arg(long, conflicts_with_all = ["revision", "slug", "params", "sequence"])]
    rollback: bool,
    /// That release's revision or id [default: the release before the live one]
    #[arg(long, requires = "rollback")]
    to: Option<Revision>,
    /// How long the app stays claimed if this machine is not heard from [default: the server's publish.lease]
    #[arg(long)]
    lease: Option<Period>,
    /// The time between SIGTERM and SIGKILL when the command is stopped
    #[arg(long, default_value = "5s")]
    grace: Period,
    /// Also mask this variable's value in Soloist's log; may be repeated
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    mask: Vec<String>,
    /// Send none of the command's output to Soloist
    #[arg(long)]
    no_log: bool,
    /// The command and its arguments, after --
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Run {
    pub async fn run(self, api: &Api, own_token: Option<String>) -> Result<ExitCode> {
        let grace = self.grace.within("--grace", Period::secs(0), Period::secs(600))?.0;
        let log = Log::new(&secrets(&self.mask, own_token), !self.no_log)?;
        self.refuse_nesting(api).await?;
        let (mut signals, asked, token) = (Signals::listen()?, Clocks::read(), Uuid::new_v4());
        let request =
            Some(LeaseRequest { length: self.lease, command: Some(self.identity()?), ..LeaseRequest::new(token) });
        let mut program = Program::attached(self.command, grace);
        program.prepare();
        let mut claim = Box::pin(async {
            match self.rollback {
                true => self.manner.roll_back(api, self.to, request).await,
                false => self.manner.publish(api, self.release, request).await,
            }
        });
        let deployment = tokio::select! {
            answer = &mut claim => match answer? {
                Answer::Accepted(deployment) => deployment,
                Answer::Joined(other) => return await_result(api, &other, &mut signals).await,
            },
            status = signals.next() => {
                if let Ok(Ok(Answer::Accepted(deployment))) = timeout(LAST_CHANCE, claim).await {
                    withdraw(&Lease::new(api, &deployment, token)).await;
                }
                return Ok(status.into());
            }
        };
        // A key of the caller's choice can give the deployment of an earlier process, which must not run again.
        let (lease, granted) =
            (Lease::new(api, &deployment, token), self.manner.idempotency_key.is_none().then_some(asked));
        if deployment.status == Status::Queued {
            show::note(format_args!(
                "Deployment {} of {} waits for its turn. Ctrl-C withdraws it.",
                deployment.id,
                deployment.release()
            ));
        }
        let turn = tokio::select! {
            turn = lease.turn(&deployment, granted) => turn?,
            status = signals.next() => {
                withdraw(&lease).await;
                return Ok(status.into());
            }
        };
        match turn {
            Some(turn) => {
                if self.rollback {
                    show::note("The files here are as they were, so the command must deploy $SOLOIST_REVISION.");
                }
                let program = program.under_lease_asked(turn.asked);
                deploy(&lease, turn, program, grace, log, signals).await
            }
            None => await_result(api, &deployment, &mut signals).await,
        }
    }

    /// Inside a build of the same app it would wait for that build, which waits for it.
    async fn refuse_nesting(&self, api: &Api) -> Result<()> {
        let app = &self.manner.app;
        if std::env::var("SOLOIST_APP").is_ok_and(|outer| outer == app.as_str())
            && let Ok(id) = std::env::var("SOLOIST_DEPLOYMENT")
            && api.get::<Deployment>(&["deployments", &id]).await.is_ok_and(|outer| outer.status == Status::Building)
        {
            bail!("This is inside deployment {id}, which holds {app} already. Remove one of the two `soloist run`.");
        }
        Ok(())
    }

    /// What makes two runs the same request. Without a revision, only the folder tells what the command would deploy.
    fn identity(&self) -> Result<String> {
        let mut parts = self.command.clone();
        if self.release.revision.is_none() && !self.rollback {
            parts.extend([nix::unistd::gethostname()?, std::env::current_dir()?.into()]);
        }
        let hash = parts.iter().fold(Sha256::new(), |hash, part| hash.chain_update(part.as_bytes()).chain_update([0]));
        Ok(hex::encode(&hash.finalize()[..16]))
    }
}

fn secrets(named: &[String], own_token: Option<String>) -> Vec<String> {
    let SecretVariables { mut values, unset, too_short } = SecretVariables::find(std::env::vars_os(), named);
    if !unset.is_empty() {
        show::note(format_args!(
            "--mask takes a variable's name, and {} of those given name none that is set.",
            unset.len()
        ));
    }
    if !too_short.is_empty() {
        show::note(format_args!("The value of {} is too short to be masked.", too_short.join(", ")));
    }
    values.extend(own_token.map(|token| token.trim().to_owned()));
    values
}

/// For a deployment whose command does not run here.
async fn await_result(api: &Api, deployment: &Deployment, signals: &mut Signals) -> Result<ExitCode> {
    let ended = match watch(api, deployment, signals).await? {
        Ok(ended) => ended,
        Err(status) => return Ok(status),
    };
    show::note("Nothing was run here.");
    report(api, &ended)?;
    let has_missed_its_turn = ended.status == Status::Abandoned && ended.started_at.is_none();
    Ok(if has_missed_its_turn { TRY_LATER.into() } else { follow::exit_code(&ended) })
}

/// Standard output is the command's, unless JSON was asked for.
fn report(api: &Api, ended: &Deployment) -> std::io::Result<()> {
    if api.json {
        return show::json(ended);
    }
    show::note(follow::verdict(ended));
    Ok(())
}

/// Gives up a deployment whose command has not started.
async fn withdraw(lease: &Lease<'_>) {
    match timeout(LAST_CHANCE, lease.finish(&lease.end(FinalStatus::Cancelled))).await {
        Ok(Ok(ended)) => show::note(follow::verdict(&ended) + " Nothing was run."),
        _ => show::note("Nothing was run."),
    }
}

async fn deploy(
    lease: &Lease<'_>,
    turn: Turn,
    program: Program,
    grace: Duration,
    log: Log,
    mut signals: Signals,
) -> Result<ExitCode> {
    let (Turn { deployment, clock, .. }, stop, is_hurried) = (turn, CancellationToken::new(), CancellationToken::new());
    let out_of_time = || is_hurried.run_until_cancelled(clock.deadline().passed());
    let work = async {
        let command = async {
            let output = |stream, bytes: &[u8]| log.write(stream, bytes);
            let ended = program.deploy(&deployment, clock.deadline(), &stop, output).await;
            log.close();
            ended
        };
        // The result matters more than the end of the log.
        let send_log = async {
            let late = async { (log.closed().await, out_of_time().await, sleep(LAST_CHANCE / 3).await) };
            tokio::select! {
                () = log.send(lease) => {}
                _ = late => {}
            }
        };
        let ((end, exit), ()) = tokio::join!(command, send_log);
        let finish = result(lease, &deployment, end, &exit, &log);
        let late = async { (out_of_time().await, sleep(LAST_CHANCE * 2 / 3).await) };
        tokio::select! {
            ended = lease.finish(&finish) => (exit, ended.map_err(|problem| problem.detail)),
            _ = late => (exit, Err("Soloist cannot be reached, so the app is freed when the lease ends.".into())),
        }
    };
    let on_signal = async {
        let status = signals.next().await;
        is_hurried.cancel();
        stop.cancel();
        let on_second = async {
            let _ = timeout(SAME_KEY_PRESS, async {
                loop {
                    signals.next().await;
                }
            })
            .await;
            // On a thread, since a reader of standard error can stall.
            std::thread::spawn(move || {
                show::note(format_args!("The command has {} in all to stop. Ctrl-C kills it now.", Period(grace)));
            });
            while signals.next().await != INTERRUPTED {}
            clock.lose();
            std::future::pending::<()>().await;
        };
        // The watchdog cannot end what it may not signal, such as a child of sudo.
        let _ = timeout(grace + LAST_CHANCE * 3 / 2, on_second).await;
        status
    };
    let (exit, ended) = tokio::select! {
        done = work => done,
        never = lease.keep(&clock, &stop) => never,
        status = on_signal => {
            show::note("Part of the command is still running, so the app stays claimed until the lease ends.");
            return Ok(status.into());
        }
    };
    if !is_hurried.is_cancelled() {
        tokio::select! {
            () = program.output_shown() => {}
            _ = signals.next() => return Ok(exit.status().into()),
        }
    }
    match ended {
        Ok(ended) => report(lease.api, &ended)?,
        Err(cause) => {
            let what = exit.error(&program).unwrap_or_else(|| "The command succeeded.".into());
            show::note(format_args!("{what} That result is not on record. {cause}"));
        }
    }
    Ok(exit.status().into())
}

fn result(lease: &Lease, deployment: &Deployment, end: BuildEnd, exit: &Exit, log: &Log) -> FinishBuild {
    match end {
        BuildEnd::Succeeded { url } => FinishBuild {
            url: url.and_then(|url| log.masked().address(&url, &deployment.public_names())),
            ..lease.end(FinalStatus::Succeeded)
        },
        BuildEnd::Failed { error } => {
            let status = if *exit == Exit::Expired { FinalStatus::Abandoned } else { FinalStatus::Failed };
            FinishBuild { error: Some(log.masked().note(&error)), ..lease.end(status) }
        }
        _ => lease.end(FinalStatus::Cancelled),
    }
}
