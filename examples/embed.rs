//! Soloist inside an actix program: an actor of your own sends three publishes at once, and one builds.
//!
//! `DATABASE_URL=postgres://… cargo run --example embed`

use std::time::Duration;

use actix::prelude::*;
use futures_util::future::try_join_all;
use soloist_actors::{
    Build, BuildEnd, Coordinator, GetDeployment, Orchestrator, Period, Publish, PublishOutcome, Settings, async_trait,
};

struct Deploy;

#[async_trait]
impl Orchestrator for Deploy {
    async fn build(&self, build: Build) -> BuildEnd {
        println!("building {}", build.deployment.app);
        build.log.write(b"uploading\n");
        match build.stop.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await {
            Some(()) => BuildEnd::Succeeded { url: Some(format!("https://{}.example.com", build.deployment.slug)) },
            None => BuildEnd::Cancelled,
        }
    }
}

/// Stands for an actor of your own, such as one for each user's connection.
struct Editor {
    soloist: Addr<Coordinator>,
}

#[derive(Message)]
#[rtype(result = "anyhow::Result<()>")]
struct PublishClicked;

impl Actor for Editor {
    type Context = Context<Self>;
}

impl Handler<PublishClicked> for Editor {
    type Result = ResponseFuture<anyhow::Result<()>>;

    fn handle(&mut self, _: PublishClicked, _: &mut Context<Self>) -> Self::Result {
        let soloist = self.soloist.clone();
        Box::pin(async move {
            let outcome = soloist.send(Publish::new("shop".parse()?, "editor")).await??;
            let role = match outcome {
                PublishOutcome::Accepted(_) => "started",
                PublishOutcome::InProgress { same_request: true, .. } => "followed",
                PublishOutcome::InProgress { .. } => anyhow::bail!("another revision is being published"),
            };
            let ended = soloist.send(GetDeployment { id: outcome.deployment().id, wait: Period::secs(60) }).await??;
            println!("{role} {}: {}", ended.id, ended.status.as_str());
            Ok(())
        })
    }
}

#[actix::main]
async fn main() -> anyhow::Result<()> {
    let url = std::env::var("DATABASE_URL").map_err(|_| anyhow::anyhow!("Set DATABASE_URL to a PostgreSQL URL."))?;
    let settings = Settings { namespace: "embed_example".into(), ..Settings::new(url) };
    let coordinator = Coordinator::builder(settings).orchestrator(Deploy).start().await?;

    let editor = Editor { soloist: coordinator.address() }.start();
    let clicks = try_join_all([(); 3].map(|()| editor.send(PublishClicked))).await?;

    coordinator.stop().await;
    clicks.into_iter().collect()
}
