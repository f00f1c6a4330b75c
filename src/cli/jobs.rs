//! `job …`

use std::process::ExitCode;

use anyhow::Result;
use clap::Subcommand;
use reqwest::Method;
use serde_json::json;
use soloist_actors::{JobState, Name, Reason, Run};

use super::{
    api::{ALL, Api, Limit},
    show,
};

#[derive(Subcommand)]
pub enum Command {
    /// List the jobs of all replicas
    List,
    /// List a job's runs
    Runs {
        job: Name,
        #[command(flatten)]
        limit: Limit,
    },
    /// Run a job as soon as no other run of it is under way
    Run { job: Name },
    /// Stop scheduling a job
    Pause {
        job: Name,
        #[arg(long)]
        reason: Option<Reason>,
    },
    /// Schedule a paused job again
    Resume { job: Name },
}

impl Command {
    pub async fn run(self, api: &Api) -> Result<ExitCode> {
        let (job, method, action, body, done) = match self {
            Self::List => {
                return api.print_table(
                    &api.get(&["jobs"]).await?,
                    ["JOB", "EVERY", "CATCH UP", "LAST RUN", "NEXT WINDOW", "PAUSED"],
                    job_row,
                );
            }
            Self::Runs { job, limit } => {
                let page = api.list(&["jobs", job.as_str(), "runs"], &ALL, limit.limit).await?;
                return api.print_table(&page, ["WINDOW", "UNTIL", "STATUS", "REPLICA", "TOOK", "RESULT"], run_row);
            }
            Self::Run { job } => (job, Method::POST, "run", json!({}), "will run now"),
            Self::Pause { job, reason } => (job, Method::PUT, "pause", json!({ "reason": reason }), "is paused"),
            Self::Resume { job } => (job, Method::DELETE, "pause", json!({}), "is resumed"),
        };
        api.print(&api.write(method, &["jobs", job.as_str(), action], &body).await?, |_: &JobState| {
            format!("{job} {done}.")
        })
    }
}

fn job_row(job: &JobState) -> [String; 6] {
    let (last, paused) =
        (job.last_run.as_ref().map(|run| show::word(&run.status)), job.paused.as_ref().map(show::hold));
    [
        job.name.to_string(),
        job.every.to_string(),
        job.catch_up.to_string(),
        show::or_dash(last),
        show::time(job.next_window),
        show::or_dash(paused),
    ]
}

fn run_row(run: &Run) -> [String; 6] {
    let (replica, took) = (show::or_dash(run.replica_name.as_ref()), show::took(Some(run.started_at), run.finished_at));
    let result = show::or_dash(run.error.as_deref().or(run.output.lines().last()));
    [show::time(run.window_start), show::time(run.window_end), show::word(&run.status), replica, took, result]
}
