//! The command line. It holds no rules of its own: it presents what the server answers.

mod alerts;
mod api;
mod apps;
mod cancel;
mod events;
mod follow;
mod jobs;
mod publish;
mod run;
mod setup;
mod show;
mod signals;
mod silences;
mod tokens;
mod workspaces;

use std::{ffi::OsString, io::ErrorKind, path::Path, process::ExitCode, time::Duration};

use anyhow::Result;
use clap::{Args, CommandFactory, Parser, Subcommand};
use soloist_actors::Code;

use self::api::Api;
use crate::{
    drivers::process::watchdog,
    http::{Problem, Purpose},
};

/// `EX_TEMPFAIL`: nothing is wrong with the request, but it was not carried out.
const TRY_LATER: u8 = 75;

/// Makes a publish, an alert or a periodic job happen once across replicas.
#[derive(Parser)]
#[command(name = "soloist", version)]
struct Cli {
    /// The server's address
    #[arg(
        long,
        global = true,
        env = "SOLOIST_URL",
        hide_env_values = true,
        default_value = "http://127.0.0.1:7654",
        help_heading = "Client"
    )]
    url: String,
    /// A token's secret; SOLOIST_TOKEN_FILE can name a file that holds it
    #[arg(long, global = true, env = "SOLOIST_TOKEN", hide_env_values = true, help_heading = "Client")]
    token: Option<String>,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = "Client")]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
struct ConfigFile {
    /// The config file [default: soloist.toml]
    #[arg(long, short, env = "SOLOIST_CONFIG")]
    config: Option<OsString>,
}

impl ConfigFile {
    fn path(&self) -> Option<&Path> {
        self.config.as_ref().filter(|path| !path.is_empty()).map(Path::new)
    }
}

#[derive(Subcommand)]
enum Command {
    /// Run a replica
    Serve(ConfigFile),
    /// Write a commented config file
    Init(ConfigFile),
    /// Validate the config and try each store
    Check(ConfigFile),
    #[command(flatten)]
    Client(ClientCommand),
    /// Print shell completions
    Completions { shell: clap_complete::Shell },
    #[command(hide = true)]
    Watchdog { grace_millis: u64, command: Vec<OsString> },
}

#[derive(Subcommand)]
enum ClientCommand {
    /// Claim an app, and run its deploy command on this machine
    Run(Box<run::Run>),
    /// Publish an app, follow the build and exit with its result
    Publish(publish::Publish),
    /// Publish an earlier release again
    Rollback(publish::Rollback),
    #[command(flatten)]
    Apps(apps::Command),
    /// Print what happened and who did it, oldest first
    Events(events::Events),
    /// Raise, resolve, silence, list and retry alerts, or test a sink
    #[command(subcommand)]
    Alert(alerts::Command),
    /// List, run, pause and resume jobs
    #[command(subcommand)]
    Job(jobs::Command),
    /// Make, list and revoke tokens
    #[command(subcommand)]
    Token(tokens::Command),
    /// Keep the record of workspaces
    #[command(subcommand)]
    Workspace(workspaces::Command),
    /// Exit with 0 if the server is ready for traffic
    Ready {
        /// What it must be able to serve
        #[arg(long = "for", value_enum, default_value_t)]
        purpose: Purpose,
    },
}

/// Runs the program with the process's arguments.
pub fn main() -> ExitCode {
    let cli = Cli::parse();
    let json = cli.json;
    if let Command::Watchdog { grace_millis, command } = &cli.command {
        return watchdog::main(Duration::from_millis(*grace_millis), command)
            .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    let status = actix::System::new().block_on(run(cli)).unwrap_or_else(|error| report(&error, json));
    signals::pass_interrupt_on();
    status
}

async fn run(cli: Cli) -> Result<ExitCode> {
    match cli.command {
        Command::Serve(file) => crate::serve::serve(file.path()).await?,
        Command::Init(file) => setup::init(file.path())?,
        Command::Check(file) => return setup::check(file.path()).await,
        Command::Client(command) => {
            let token =
                cli.token.filter(|token| !token.trim().is_empty()).map(Ok).or_else(token_from_file).transpose()?;
            return call(command, &Api::new(&cli.url, token.as_deref(), cli.json)?, token).await;
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "soloist", &mut script);
            show::line(String::from_utf8_lossy(&script))?;
        }
        Command::Watchdog { .. } => unreachable!("it has a runtime of its own"),
    }
    Ok(ExitCode::SUCCESS)
}

fn token_from_file() -> Option<Result<String>> {
    let path = std::env::var("SOLOIST_TOKEN_FILE").ok().filter(|path| !path.is_empty())?;
    Some(crate::config::read_secret_file("SOLOIST_TOKEN_FILE", &path))
}

async fn call(command: ClientCommand, api: &Api, token: Option<String>) -> Result<ExitCode> {
    match command {
        ClientCommand::Run(run) => run.run(api, token).await,
        ClientCommand::Publish(publish) => publish.run(api).await,
        ClientCommand::Rollback(rollback) => rollback.run(api).await,
        ClientCommand::Apps(command) => command.run(api).await,
        ClientCommand::Events(events) => events.run(api).await,
        ClientCommand::Alert(command) => command.run(api).await,
        ClientCommand::Job(command) => command.run(api).await,
        ClientCommand::Token(command) => command.run(api).await,
        ClientCommand::Workspace(command) => command.run(api).await,
        ClientCommand::Ready { purpose } => api.ready(purpose).await,
    }
}

fn report(error: &anyhow::Error, json: bool) -> ExitCode {
    // The reader went away, as `head` does. A publish whose result is unknown must not look like a success.
    if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::from(141);
    }
    let problem = error.downcast_ref::<Problem>();
    match problem {
        Some(problem) if json => drop(show::json(problem)),
        _ => show::note(format_args!("error: {error:#}")),
    }
    match problem.map(|problem| problem.code) {
        Some(Code::PublishInProgress | Code::Unavailable | Code::Overloaded) => ExitCode::from(TRY_LATER),
        _ => ExitCode::FAILURE,
    }
}
