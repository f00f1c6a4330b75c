//! Alertmanager's clients, reading alerts and managing silences.

use std::process::Command;

use crate::support::{replica::Output, *};

async fn amtool(replica: &Replica, arguments: &[&str]) -> Output {
    let mut command = Command::new("amtool");
    command.arg(format!("--alertmanager.url={}", replica.url())).args(arguments);
    Output::of(command).await
}

async fn hosts(replica: &Replica, query: &[&str]) -> String {
    let alerts = amtool(replica, &[&["alert", "query", "--output=json"], query].concat()).await.json();
    let mut hosts = Vec::from_iter(alerts.as_array().unwrap().iter().map(|alert| text(&alert["labels"]["host"])));
    hosts.sort_unstable();
    hosts.join(" ")
}

#[actix::test]
async fn amtool_queries_alerts_and_manages_silences_with_each_kind_of_matcher() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("ops")).await;
    for host in ["host=db1", "host=db22", "host=web"] {
        amtool(&a, &["alert", "add", "Disk", host, "--annotation=summary=Almost full"]).await.exits(0);
    }
    assert_eq!(amtool(&a, &["alert", "query", "Disk"]).await.exits(0).out.matches("Almost full").count(), 3);
    for (matcher, silenced, rest) in [
        ("host=web", "web", "db1 db22"),
        ("host!=web", "db1 db22", "web"),
        ("host=~db.", "db1", "db22 web"),
        (r#"host!~"db\\d+""#, "web", "db1 db22"),
    ] {
        assert_eq!(hosts(&a, &[matcher]).await, silenced);
        let id =
            amtool(&a, &["silence", "add", "Disk", matcher, "--author=ann", "--comment=new disks"]).await.exits(0).out;
        assert_eq!([hosts(&a, &["--silenced"]).await, hosts(&a, &[]).await], [silenced, rest], "{matcher}");
        let found = amtool(&a, &["silence", "query", "--output=json", matcher]).await.json();
        assert_eq!([&found[0]["id"], &found[0]["createdBy"], &found[0]["comment"]], [id.trim(), "ann", "new disks"]);
        assert_eq!(amtool(&a, &["silence", "query", "--quiet", "host=other"]).await.exits(0).out, "");
        amtool(&a, &["silence", "update", "--comment=more disks", id.trim()]).await.exits(0);
        assert_eq!(a.get(&format!("/v1/silences/{}", id.trim())).await.is(200)["reason"], "more disks");
        amtool(&a, &["silence", "expire", id.trim()]).await.exits(0);
    }
    assert_eq!(amtool(&a, &["silence", "query", "--expired", "--quiet"]).await.exits(0).out.lines().count(), 4);
    assert_eq!([hosts(&a, &["--receiver=o.s"]).await, hosts(&a, &["--receiver=o"]).await], ["db1 db22 web", ""]);
    assert!(
        amtool(&a, &["silence", "add", "host=~.*", "--author=ann", "--comment=all"])
            .await
            .exits(1)
            .err
            .contains("every alert")
    );
    amtool(&a, &["config", "show"]).await.exits(0);
}

#[actix::test]
async fn groups_and_the_status_have_what_dashboards_read() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("ops")).await;
    for (name, subject) in [("disk_full", "a"), ("disk_full", "b"), ("low_credits", "a")] {
        a.raise(name, subject).await.is(202);
    }
    let groups = a.get("/api/v2/alerts/groups?filter=severity%3DP2&filter=alertname%3D~disk.*").await.is(200);
    let [group] = &groups.as_array().unwrap()[..] else { panic!("{groups}") };
    assert_eq!(
        [&group["labels"]["alertname"], &group["receiver"]["name"], &group["alerts"][1]["labels"]["subject"]],
        ["disk_full", "ops", "a"]
    );
    let status = a.get("/api/v2/status").await.is(200);
    assert!(status["versionInfo"].as_object().unwrap().len() == 6 && status["cluster"]["status"] == "disabled");
    assert!(a.get("/api/v2/alerts?filter=nonsense").await.is(400).is_string());
}
