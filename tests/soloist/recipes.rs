//! The shell steps of the CI recipes, run as their CI would run them.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::{
    access::{secret, tokens},
    support::{replica::PROGRAM, servers::run, *},
};

fn recipe(name: &str) -> Value {
    let to_json = "import json, sys, yaml; print(json.dumps(yaml.safe_load(open(sys.argv[1]))))";
    serde_json::from_str(&run(Command::new("python3")
        .args(["-c", to_json])
        .arg(repository("examples/deploy").join(name))))
    .unwrap()
}

#[actix::test]
async fn each_recipe_deploys_its_commit_and_a_cancelled_job_frees_the_app() {
    let (github, gitlab) = (recipe("github-actions.yml"), recipe("gitlab-ci.yml"));
    // GitHub gives each step a shell of its own, and GitLab runs all lines in one.
    let steps = github["jobs"]["deploy"]["steps"].as_array().unwrap().iter().filter_map(|step| step["run"].as_str());
    let lines =
        ["before_script", "script"].iter().flat_map(|part| gitlab["deploy"][part].as_array().unwrap()).map(text);
    for steps in [Vec::from_iter(steps.map(String::from)), vec![Vec::from_iter(lines).join("\n")]] {
        let world = World::new();
        let mut a = world.replica(&tokens()).await;
        a.token = Some(secret("read"));
        let shell = |step: &String, script: &str| {
            let mut shell = Command::new("setsid");
            shell.args(["bash", "-ec", step]).current_dir(world.folder.path()).stdin(std::process::Stdio::null());
            shell.env("RUNNER_TEMP", world.folder.path()).env("TMPDIR", world.folder.path()).env("SCRIPT", script);
            shell.env("SOLOIST_BINARY_URL", format!("file://{PROGRAM}")).env("SOLOIST_URL", a.url());
            shell.env("SOLOIST_TOKEN", secret("publish")).envs([("GITHUB_SHA", "c0ffee"), ("CI_COMMIT_SHA", "c0ffee")]);
            shell
        };
        world.script("deploy.sh", "#!/bin/sh\neval \"$SCRIPT\"");
        steps.iter().for_each(|step| drop(run(&mut shell(step, "echo $SOLOIST_TOKEN"))));
        let live = a.app("production").await["live"].clone();
        assert_eq!((text(&live["revision"]), a.read(&live, "/log").await.text.as_str()), ("c0ffee", "***\n"));

        let mut job = Process::spawn(&mut shell(steps.last().unwrap(), "touch begun; sleep 600"));
        until("it runs", async || world.path("begun").exists()).await;
        job.signal(Signal::SIGINT);
        assert!(!job.exit().await.success());
        assert_eq!(a.list("/v1/apps/production/deployments").await[0]["status"], "cancelled");
    }
}
