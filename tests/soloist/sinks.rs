//! What each kind of sink receives.

use std::{fs, process::Command};

use crate::support::{servers::run, *};

const HOSTILE: &str = "<!channel> & <https://evil.example|click>\r\nBcc: victim@example.com\r\n.\r\n";

fn alert(severity: &str) -> Value {
    json!({ "name": "disk_full", "subject": "<@U1> é", "severity": severity, "message": format!("{HOSTILE}{}", "é".repeat(100_000)) })
}

#[actix::test]
async fn a_webhooks_signature_passes_the_official_library() {
    let (world, sink, secret) = (World::new(), Far::start(), "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw");
    let a = world.replica(&format!("{}secret = '{secret}'\nmin_severity = 'p1'", sink.sink("ops"))).await;
    a.post("/v1/alerts", alert("P2")).await.is(202);
    a.post("/v1/alerts", alert("P1")).await.is(202);
    let message = sink.takes("disk_full", 1).await.remove(0)["message"].clone();
    assert!(text(&message).starts_with(HOSTILE) && text(&message).ends_with('…'));
    assert_eq!(a.alerts("disk_full").await[1]["deliveries"], json!([]), "P2 is below this sink's minimum");

    let call = sink.calls().remove(0);
    fs::write(world.path("call.json"), json!([secret, call.text, call.headers]).to_string()).unwrap();
    let verify = "import json, sys, standardwebhooks; s, b, h = json.load(open(sys.argv[1])); print(standardwebhooks.Webhook(s).verify(b, h)['name'])";
    assert_eq!(run(Command::new("python3").args(["-c", verify]).arg(world.path("call.json"))), "disk_full");
}

#[actix::test]
async fn slack_gets_escaped_text_within_its_limit() {
    let (world, sink) = (World::new(), Far::start());
    let a = world.replica(&sink.sink("chat").replace("webhook", "Slack")).await;
    a.post("/v1/alerts", alert("P2")).await.is(202);
    let body = until("it arrives", async || sink.calls().pop()).await.json;
    assert!(text(&body["text"]).starts_with("[P2] disk_full: &lt;@U1&gt; é\n&lt;!channel&gt; &amp; &lt;https"));
    assert!(text(&body["text"]).chars().count() <= 4000 && body["mrkdwn"] == false);
}

#[actix::test]
async fn pagerduty_gets_an_escalation_as_news_and_a_resolve_for_each_trigger() {
    let (world, sink, key) = (World::new(), Far::with(|_| Answer::new(202, "{}")), "0123456789abcdef0123456789abcdef");
    let a =
        world.replica(&format!("{}routing_key = '{key}'", sink.sink("pager").replace("webhook", "pagerduty"))).await;
    let long = |severity| json!({ "name": "disk_full", "subject": "é".repeat(4000), "severity": severity, "message": alert(severity)["message"] });
    a.post("/v1/alerts", long("P2")).await.is(202);
    a.post("/v1/alerts", long("P1")).await.is(202);
    a.resolve("disk_full", &"é".repeat(4000)).await;
    until("all is delivered", async || world.count("deliveries").await == 3).await;
    let calls = sink.calls();
    let (triggers, resolves) = calls.split_at(2);
    assert_eq!(
        [&triggers[0].json["payload"]["severity"], &triggers[1].json["payload"]["severity"]],
        ["warning", "error"]
    );
    assert_ne!(triggers[0].json["dedup_key"], triggers[1].json["dedup_key"]);
    for trigger in triggers {
        assert!(trigger.json["event_action"] == "trigger" && trigger.json["routing_key"] == key);
        assert!(text(&trigger.json["payload"]["summary"]).len() <= 1024 && trigger.text.len() < 512_000);
        assert!(
            resolves
                .iter()
                .any(|call| call.json["event_action"] == "resolve"
                    && call.json["dedup_key"] == trigger.json["dedup_key"])
        );
    }
}

#[actix::test]
async fn mail_reaches_a_real_smtp_server_once_it_is_up() {
    let (world, address) = (World::new(), own_address());
    let a = world.replica(&format!("[[sinks]]\nname = 'mail'\nkind = 'email'\nurl = 'smtp://{address}'\nfrom = 'Soloist <soloist@example.com>'\nto = ['ops@example.com']")).await;
    a.post("/v1/alerts", alert("P1")).await.is(202);
    until("the first attempt fails", async || a.alerts("disk_full").await[0]["deliveries"][0]["error"].is_string())
        .await;
    let mut server = Command::new("python3");
    server
        .args(["-m", "aiosmtpd", "-n", "-l", &address.to_string(), "-c", "aiosmtpd.handlers.Mailbox"])
        .arg(world.path("mail"));
    let _server = Process::listening(&mut server, address).await;
    until("it is delivered", async || world.count("deliveries WHERE error IS NULL").await == 1).await;
    let read = "import email, email.policy, glob, json, sys; [f] = glob.glob(sys.argv[1] + '/new/*'); \
                m = email.message_from_binary_file(open(f, 'rb'), policy=email.policy.default); print(json.dumps([dict(m), m.get_content().replace(chr(13), '')]))";
    let mail: Value =
        serde_json::from_str(&run(Command::new("python3").args(["-c", read]).arg(world.path("mail")))).unwrap();
    assert_eq!([&mail[0]["Subject"], &mail[0]["X-RcptTo"]], ["[P1] disk_full: <@U1> é", "ops@example.com"]);
    assert!(text(&mail[0]["Message-ID"]).ends_with("@example.com>") && mail[0]["Bcc"].is_null());
    assert!(text(&mail[1]).contains("Bcc: victim@example.com\n.\néé") && text(&mail[1]).trim_end().ends_with('…'));
}

#[actix::test]
async fn a_sinks_secret_url_stays_out_of_errors_and_logs() {
    let world = World::new();
    let a = world
        .replica(&format!(
            "[[sinks]]\nname = 'chat'\nkind = 'slack'\nurl = 'http://{}/services/SECRETPART'",
            own_address()
        ))
        .await;
    a.raise("x", "").await.is(202);
    until("it fails", async || a.alerts("x").await[0]["deliveries"][0]["error"].is_string()).await;
    let tested = a.cli(&["alert", "test", "chat"]).await.exits(1).out;
    assert!(
        tested.contains("refused") && !(tested + &a.log() + &a.get("/v1/alerts").await.text).contains("SECRETPART")
    );
}

#[actix::test]
async fn one_refused_address_keeps_the_mail_from_no_other() {
    let (world, address) = (World::new(), own_address());
    let handler = "from aiosmtpd.handlers import Mailbox\nclass Picky(Mailbox):\n async def handle_RCPT(self, server, session, envelope, to, options):\n  \
                   if to.startswith('left'): return '550 no such user'\n  envelope.rcpt_tos.append(to); return '250 OK'";
    fs::write(world.path("picky.py"), handler).unwrap();
    let mut server = Command::new("python3");
    server
        .args(["-m", "aiosmtpd", "-n", "-l", &address.to_string(), "-c", "picky.Picky", "mail"])
        .current_dir(world.folder.path());
    let _server = Process::listening(&mut server, address).await;
    let to = "from = 'soloist@example.com'\nto = ['left@example.com', 'ops@example.com']";
    let a = world.replica(&format!("[[sinks]]\nname = 'mail'\nkind = 'email'\nurl = 'smtp://{address}'\n{to}")).await;
    assert!(a.cli(&["alert", "test", "mail"]).await.exits(1).out.contains("1 of 2 addresses got it; left@example.com"));
    assert_eq!(fs::read_dir(world.path("mail/new")).unwrap().count(), 1);
}
