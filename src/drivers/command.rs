//! Builds by running a local command.

use std::{ffi::OsString, fs::File, future::ready, io::Read, os::unix::fs::OpenOptionsExt, path::Path};

use async_trait::async_trait;
use soloist_actors::{Build, BuildEnd, Deadline, Deployment, Orchestrator, Params, Stream};
use tokio_util::sync::CancellationToken;

use super::{
    Program,
    process::{Exit, outlast_shortage},
};

/// Far more than is stored, so that secrets are masked before the cut.
const MAX_URL_FILE: u64 = 256 * 1024;

pub struct CommandOrchestrator(pub Program);

#[async_trait]
impl Orchestrator for CommandOrchestrator {
    async fn build(&self, build: Build) -> BuildEnd {
        self.0.deploy(&build.deployment, build.deadline, &build.stop, |_, bytes| build.log.write(bytes)).await.0
    }
}

impl Program {
    /// Runs it with the variables of `deployment`. The error and the address in the result are not masked yet.
    pub async fn deploy(
        &self,
        deployment: &Deployment,
        deadline: Deadline,
        stop: &CancellationToken,
        output: impl Fn(Stream, &[u8]),
    ) -> (BuildEnd, Exit) {
        let create = || {
            ready(
                tempfile::Builder::new()
                    .prefix("soloist-url-")
                    .make(|path| File::options().write(true).create_new(true).mode(0o600).open(path)),
            )
        };
        let url_file = match outlast_shortage(stop, create).await {
            None => return (BuildEnd::Cancelled, Exit::NEVER_STARTED),
            Some(Ok(file)) => file.into_temp_path(),
            Some(Err(cause)) => {
                let error = format!("No temporary file could be made: {cause}. Check TMPDIR.");
                return (BuildEnd::Failed { error }, Exit::NotStarted { cause: cause.to_string(), is_missing: false });
            }
        };
        let mut variables = variables(deployment);
        variables.push(("SOLOIST_URL_FILE".into(), url_file.as_os_str().to_owned()));
        let exit = self.run(variables, deadline, stop, output).await;
        let end = match exit.error(self) {
            Some(_) if matches!(exit, Exit::Stopped(_)) => BuildEnd::Cancelled,
            Some(error) => BuildEnd::Failed { error },
            None => BuildEnd::Succeeded { url: read_url(&url_file).await },
        };
        (end, exit)
    }
}

async fn read_url(path: &Path) -> Option<String> {
    let mut url = Vec::new();
    // The release is live, so its address is read whatever has been asked since.
    if let Some(Ok(file)) = outlast_shortage(&CancellationToken::new(), || ready(File::open(path))).await {
        let _ = file.take(MAX_URL_FILE).read_to_end(&mut url);
    }
    String::from_utf8_lossy(&url).trim().lines().next().map(str::to_owned)
}

fn variables(deployment: &Deployment) -> Vec<(String, OsString)> {
    let Deployment { id, app, slug, revision, fence, params, .. } = deployment;
    let fixed = [
        ("APP", app.to_string()),
        ("SLUG", slug.to_string()),
        ("REVISION", revision.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("DEPLOYMENT", id.to_string()),
        ("BY", deployment.by.clone()),
        ("ON_BEHALF_OF", deployment.on_behalf_of.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("TENANT", deployment.tenant.clone()),
        ("FENCE", fence.unwrap_or_default().to_string()),
    ];
    let fixed = fixed.into_iter().map(|(name, value)| (format!("SOLOIST_{name}"), value.into()));
    fixed.chain(params.iter().map(|(name, value)| (Params::variable(name), value.into()))).collect()
}
