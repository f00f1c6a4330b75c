//! Builds by running a local command.

use std::{ffi::OsString, fs::File, io::Read};

use async_trait::async_trait;
use soloist_actors::{Build, BuildEnd, Deployment, Orchestrator};

use super::{Program, process::Exit};

pub struct CommandOrchestrator(pub Program);

#[async_trait]
impl Orchestrator for CommandOrchestrator {
    async fn build(&self, build: Build) -> BuildEnd {
        let url_file = match tempfile::Builder::new().prefix("soloist-url-").tempfile() {
            Ok(file) => file.into_temp_path(),
            Err(error) => {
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
                let _ = File::open(&url_file).and_then(|file| file.take(4096).read_to_end(&mut url));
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
    fixed
        .chain(
            params.iter().map(|(name, value)| (format!("SOLOIST_PARAM_{}", name.to_ascii_uppercase()), value.into())),
        )
        .collect()
}
