//! A bad config stops the start with a message that names the key; `init` and `check`.

use std::fs;

use crate::support::{replica::Output, *};

#[actix::test]
async fn a_bad_config_stops_the_start_and_names_the_key() {
    let world = World::new();
    let job = |rest: &str| format!("[[jobs]]\nname = 'j'\n{rest}\n");
    let token = "[[tokens]]\nname = 't'\nrole = 'admin'\nsecret = '0123456789abcdef'";
    for (config, advice) in [
        ("lisen = 'x'".into(), "unknown field `lisen`"),
        ("listen = '7654'".into(), "listen: "),
        ("listen = '0.0.0.0:1'".into(), "[[tokens]]"),
        (format!("listen = '0.0.0.0:1'\ndatabase_url = 'absent'\n{token}"), "standalone = true"),
        ("database_url = 'mysql://x'".into(), "database_url is not"),
        ("redis_url = 'localhost'".into(), "redis_url is not"),
        ("namespace = 'a\"b'".into(), "namespace is"),
        ("retention = '1h'".into(), "retention is 1h"),
        ("[publish]\ncommand = './x'".into(), "publish.command: this must be a list"),
        ("[publish]\ncommand = ['x']\nurl = 'http://localhost'".into(), "either command or url"),
        ("[publish]\ntoken = 'x'".into(), "applies only to command or url"),
        ("[publish]\ncommand = ['x']\nheartbeat = '30s'\nlease = '40s'".into(), "publish.lease"),
        ("[publish]\ncommand = ['x']\nheartbeat = 30".into(), "publish.heartbeat: "),
        ("[alerts]\nwindows = { x = '0s' }".into(), "alerts.windows.x"),
        ("[[sinks]]\nname = 's'\nkind = 'sms'".into(), "webhook, slack"),
        ("[[sinks]]\nname = 's'\nkind = 'slack'".into(), "sinks[0] (s): url is missing"),
        ("[reconcile]\nprovider = 'e2b'".into(), "api_key is missing"),
        (job("every = '0s'\ncommand = ['x']"), "`every` of the job j"),
        (job("every = 'often'\ncommand = ['x']"), "jobs[0].every"),
        (job("every = '1m'\ncommand = ['x']").repeat(2), "Two jobs have the name j"),
        (job("every = '1m'\ncommand = ['x']\nurl = 'http://localhost'"), "not both"),
        (token.replace("abcdef", ""), "tokens[0].secret"),
    ] {
        let output = Output::of(world.prepare(&config).command("serve")).await.exits(1);
        assert!(output.err.contains(advice), "{config}: {}", output.err);
    }
}

#[actix::test]
async fn init_writes_a_config_whose_every_line_is_valid_and_check_says_what_to_fix() {
    let world = World::new();
    let mut a = world.prepare("");
    assert!(Output::of(a.command("init")).await.exits(1).err.contains("exists"));
    fs::remove_file(&a.config).unwrap();
    Output::of(a.command("init")).await.exits(0);
    assert!(Output::of(a.command("check")).await.exits(0).out.contains("ok    postgres: private"));

    let all: String = fs::read_to_string(&a.config)
        .unwrap()
        .lines()
        .skip(2)
        .map(|line| line.strip_prefix("# ").unwrap_or(line).to_owned() + "\r\n")
        .collect();
    fs::write(&a.config, format!("\u{feff}{all}")).unwrap();
    let redis = format!("redis://{}", own_address());
    a.environment =
        vec![("SOLOIST_DATABASE_URL".into(), world.database_url.clone()), ("SOLOIST_REDIS_URL".into(), redis)];
    assert!(
        Output::of(a.command("check")).await.exits(1).err.contains("tokens[0].secret"),
        "the placeholder is no usable secret"
    );
    a.environment.push(("SOLOIST_TOKENS_CI_SECRET".into(), "0123456789abcdef".into()));
    fs::remove_file(world.path("deploy.sh")).unwrap();
    let report = Output::of(a.command("check")).await.exits(1).out;
    for line in [
        "ok    postgres: PostgreSQL 1",
        "FAIL  redis: ",
        "Check redis_url",
        "FAIL  publish.command: ./deploy.sh was not found",
    ] {
        assert!(report.contains(line), "{report}");
    }
}

#[actix::test]
async fn logs_are_json_on_request() {
    let world = World::new();
    let a = world.replica("log_format = 'JSON'").await;
    let line: Value = serde_json::from_str(a.log().lines().next().unwrap()).unwrap();
    assert!(line["level"] == "INFO" && line["replica"].is_string());
}
