//! Builds by running a local command.

use std::{ffi::OsString, fs::File, future::ready, io::Read, os::unix::fs::OpenOptionsExt};

use async_trait::async_trait;
use soloist_actors::{Build, BuildEnd, Deployment, Orchestrator, Params};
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
        let create = || {
            ready(
                tempfile::Builder::new()
                    .prefix("soloist-url-")
                    .make(|path| File::options().write(true).create_new(true).mode(0o600).open(path)),
            )
        };
        let url_file = match outlast_shortage(&build.stop, create).await {
            None => return BuildEnd::Cancelled,
            Some(Ok(file)) => file.into_temp_path(),
            Some(Err(error)) => {
                return BuildEnd::Failed { error: format!("No temporary file could be made: {error}. Check TMPDIR.") };
            }
        };
        let mut variables = variables(&build.deployment);
        variables.push(("SOLOIST_URL_FILE".into(), url_file.as_os_str().to_owned()));
        let exit = self.0.run(variables, build.deadline, &build.stop, |bytes| build.log.write(bytes)).await;
        match exit.error(&self.0) {
            Some(_) if exit == Exit::Stopped => BuildEnd::Cancelled,
            Some(error) => BuildEnd::Failed { error },
            None => {
                let mut url = Vec::new();
                // The release is live, so its address is read whatever has been asked since.
                if let Some(Ok(file)) =
                    outlast_shortage(&CancellationToken::new(), || ready(File::open(&url_file))).await
                {
                    let _ = file.take(MAX_URL_FILE).read_to_end(&mut url);
                }
                BuildEnd::Succeeded { url: String::from_utf8_lossy(&url).trim().lines().next().map(str::to_owned) }
            }
        }
    }
}

fn variables(deployment: &Deployment) -> Vec<(String, OsString)> {
    let Deployment { id, app, slug, revision, fence, params, .. } = deployment;
    let fixed = [
        ("APP", app.to_string()),
        ("SLUG", slug.to_string()),
        ("REVISION", revision.as_ref().map(ToString::to_string).unwrap_or_default()),
        ("DEPLOYMENT", id.to_string()),
        ("FENCE", fence.unwrap_or_default().to_string()),
    ];
    let fixed = fixed.into_iter().map(|(name, value)| (format!("SOLOIST_{name}"), value.into()));
    fixed.chain(params.iter().map(|(name, value)| (Params::variable(name), value.into()))).collect()
}
