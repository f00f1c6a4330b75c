//! Users can test their own orchestrators, sinks and jobs, with no database.

use std::{sync::Mutex, time::Duration};

use soloist_actors::*;
use uuid::Uuid;

struct Mine;

#[async_trait]
impl Orchestrator for Mine {
    async fn build(&self, build: Build) -> BuildEnd {
        build.log.write(format!("releasing {}\n", build.deployment.slug).as_bytes());
        if build.stop.is_cancelled() || build.deadline.has_passed() {
            BuildEnd::Cancelled
        } else {
            BuildEnd::Succeeded { url: None }
        }
    }
}

#[async_trait]
impl Sink for Mine {
    async fn deliver(&self, notification: &Notification) -> Result<String, SinkError> {
        Ok(format!("{} {}", notification.name, notification.message))
    }
}

#[async_trait]
impl Job for Mine {
    async fn run(&self, run: JobRun) -> Result<(), String> {
        run.output.write(format!("{}\n", run.key).as_bytes());
        Ok(())
    }
}

fn build() -> Build {
    Build::for_test(Deployment::for_test("my_shop".parse().unwrap()))
}

#[actix::test]
async fn an_orchestrator_a_sink_and_a_job_run_without_a_coordinator() {
    let (plain, stopped) = (build(), build());
    let log = plain.log.clone();
    assert_eq!(
        (Mine.build(plain).await, log.text()),
        (BuildEnd::Succeeded { url: None }, "releasing my-shop\n".into())
    );
    stopped.stop.cancel();
    assert_eq!(Mine.build(stopped).await, BuildEnd::Cancelled);

    let mut notification = Notification::for_test("low_credits".parse().unwrap());
    notification.message = "3 left".into();
    assert_eq!(Mine.deliver(&notification).await.unwrap(), "low_credits 3 left");

    let [start, end] = ["2030-01-01T00:00:00Z", "2030-01-02T00:00:00Z"].map(|time| time.parse().unwrap());
    let run = JobRun::for_test("meter".parse().unwrap(), start, end);
    let output = run.output.clone();
    Mine.run(run).await.unwrap();
    assert_eq!(output.text(), "test:meter:2030-01-01T00:00:00Z\n");
}

#[test]
fn the_text_of_a_log_has_its_unfinished_line_masked() {
    let (log, output) =
        (build().log, JobRun::for_test("meter".parse().unwrap(), Default::default(), Default::default()).output);
    for (write, text) in [("::add-mask::hunter2\nhun", "::add-mask::***\nhun\n"), ("ter2", "::add-mask::***\n***\n")] {
        log.write(write.as_bytes());
        output.write(write.as_bytes());
        assert_eq!([log.text(), output.text()], [text; 2]);
    }
}

/// Notes its calls, and has the build from its start on.
struct Service(&'static Mutex<Vec<&'static str>>, bool);

#[async_trait]
impl BuildService for Service {
    async fn start(&self, _: &Deployment) -> Result<RemoteState, RemoteError> {
        self.0.lock().unwrap().push("start");
        Ok(RemoteState::default())
    }

    async fn read(&self, _: Uuid, _: u64) -> Result<RemoteState, RemoteError> {
        let mut calls = self.0.lock().unwrap();
        calls.push("read");
        match self.1 || calls.contains(&"start") {
            true => Ok(RemoteState { end: Some(BuildEnd::Succeeded { url: None }), ..RemoteState::default() }),
            false => Err(RemoteError::new(RemoteErrorKind::NotFound, "no such build")),
        }
    }

    async fn stop(&self, _: Uuid) -> Result<Option<RemoteState>, RemoteError> {
        panic!("nobody asked to stop")
    }
}

#[actix::test]
async fn an_adopted_build_is_started_only_if_its_service_does_not_have_it() {
    for (has_it, expected) in [(true, &["read"][..]), (false, &["read", "start", "read"])] {
        let (calls, mut build) = (&*Box::leak(Box::default()), build());
        build.adopted = true;
        let end = Remote::new(Service(calls, has_it), Duration::from_secs(30)).build(build).await;
        assert_eq!((end, &calls.lock().unwrap()[..]), (BuildEnd::Succeeded { url: None }, expected));
    }
}
