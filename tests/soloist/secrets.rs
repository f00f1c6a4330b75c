//! Secrets reach a build unchanged, and nothing else in any form.

use std::fs;

use crate::support::{world::COMMAND, *};

#[actix::test]
async fn a_build_gets_its_secrets_byte_for_byte() {
    let (world, key) = (World::new(), " -----BEGIN-----\r\nline é ${x}\n-----END-----\n");
    fs::write(world.path("key"), key).unwrap();
    let mut a = world.prepare(&format!("{COMMAND}secrets = {{ ONE = {} }}", toml::Value::from(key)));
    a.set(&[
        ("SOLOIST_PUBLISH_SECRETS_TWO", key),
        ("SOLOIST_PUBLISH_SECRETS_THREE_FILE", world.path("key").to_str().unwrap()),
    ]);
    a.start().await;
    a.ends(&a.run("shop", r#"printf %s "$ONE$TWO$THREE" >seen; cat "$THREE_FILE" >>seen"#).await, "succeeded").await;
    assert_eq!(fs::read_to_string(world.path("seen")).unwrap(), key.repeat(4));
}

#[actix::test]
async fn a_secret_is_masked_as_common_tools_rewrite_it() {
    let (world, secret) = (World::new(), r#"Zq7 'x"y\w/+é😀<&>?~Kv93mLp0Tt5Rr8Ee2Ww4"#);
    let a = world.replica(&format!("{COMMAND}secrets = {{ KEY = {} }}", toml::Value::from(secret))).await;
    let python = |code: &str| {
        format!(
            "python3 -c 'import os, json, shlex, base64, urllib.parse as u; k = os.environ[\"KEY\"]; print({code})'"
        )
    };
    let mut tools: Vec<String> = [
        "u.quote(k)",
        "u.quote_plus(k)",
        "json.dumps(k)",
        "json.dumps(json.dumps(k))",
        "u.quote(json.dumps(k))",
        "u.quote(u.quote(k))",
        "u.quote(base64.b64encode(k.encode()))",
        "shlex.quote(k)",
        "base64.urlsafe_b64encode(k.encode()).decode()",
    ]
    .map(python)
    .into();
    tools.extend(
        [
            r#"printf '%q\n' "$KEY""#,
            r#"LC_ALL=C.UTF-8; echo "${KEY@Q}""#,
            "declare -p KEY",
            r#"(set -x; : "$KEY")"#,
            "jq -rn 'env.KEY | @uri, @sh, @json, @html'",
            r#"printf %s "$KEY" | od -An -tx1"#,
            r#"printf %s "$KEY" | basenc --base16 -w60"#,
            r#"printf '{"auths":{"r":{"auth":"%s"}}}' "$(printf %s "me:$KEY" | base64 -w0)" | base64"#,
        ]
        .map(String::from),
    );
    tools.extend(["", "a", "ab"].map(|before| format!(r#"echo "{before}$KEY" | base64"#)));
    for tool in tools {
        let deployment = a.run("shop", &tool).await;
        a.ends(&deployment, "succeeded").await;
        let log = a.read(&deployment, "/log").await.text;
        let left = ["declare -x KEY=", "***", "%22", "%3D", "\\", "+", ":", "$", "'", "\"", "=", " ", "\n"]
            .iter()
            .fold(log.clone(), |log, rest| log.replace(rest, ""));
        assert!(log.contains("***") && left.is_empty(), "{tool}: {log}");
    }
    let wrapped = a.run("shop", r#"echo "a long text before it, of about forty bytes$KEY" | base64"#).await;
    a.ends(&wrapped, "succeeded").await;
    assert_eq!(a.read(&wrapped, "/log").await.text.replace('=', ""), "***\n***\n");
}

#[actix::test]
async fn a_build_masks_what_it_names_in_its_log_and_its_address() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let run = r#"key=$(echo made-later | rev); printf ::add-; printf 'mask::%s\r\n' $key; echo "is $key" >&2
        echo $key | base64; echo "https://shop.example.com/?key=$key" >$SOLOIST_URL_FILE"#;
    let ended = a.ends(&a.run("shop", run).await, "succeeded").await;
    assert_eq!(ended["url"], "https://shop.example.com/?key=***");
    assert_eq!(a.read(&ended, "/log").await.text, "::add-mask::***\nis ***\n***=\n");

    let next = a.ends(&a.run("shop", "echo made-later | rev").await, "succeeded").await;
    assert_eq!(a.read(&next, "/log").await.text, "retal-edam\n");
}

#[actix::test]
async fn a_log_ends_where_a_build_names_too_many_secrets() {
    let world = World::new();
    let a = world.replica(COMMAND).await;
    let ended = a.ends(&a.run("shop", "seq -f ::add-mask::key-%g 3000; echo key-3000").await, "succeeded").await;
    let log = a.read(&ended, "/log").await.text;
    assert!(!log.contains("key-") && log.lines().last().unwrap().contains("The rest of the log is left out"), "{log}");
}

#[actix::test]
async fn a_secret_in_a_long_answer_is_masked_before_the_answer_is_cut() {
    let (world, secret) = (World::new(), "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw");
    let sink = Far::start();
    let a = world.replica(&format!("{}secret = '{secret}'", sink.sink("ops"))).await;
    for length in [480, 570, 4070] {
        sink.answer(move |_| Answer::new(400, "x".repeat(length) + secret + " is wrong"));
        let answer = a.post("/v1/sinks/ops/test", json!({})).await.is(200)["answer"].clone();
        assert!(!text(&answer).contains("whs") && text(&answer).len() <= 600, "{answer}");
    }
}

#[actix::test]
async fn an_everyday_password_corrupts_nothing() {
    let world = World::new();
    let url = world.database_url.replace("soloist@", "soloist:postgres@");
    let mut a = world.prepare(&format!("database_url = '{url}'\n{COMMAND}secrets = {{ STAGE = 'admin' }}"));
    a.set(&[("AUTH_BACKEND", "postgres"), ("SHOP_DB_PASSWORD", "postgres")]);
    a.start().await;
    let run = format!(
        "echo $AUTH_BACKEND $SHOP_DB_PASSWORD {url}; echo https://$SOLOIST_SLUG.example.com/$STAGE >$SOLOIST_URL_FILE"
    );
    let ended = a.ends(&a.run("postgres-admin", &run).await, "succeeded").await;
    assert_eq!(ended["url"], "https://postgres-admin.example.com/admin");
    assert_eq!(a.read(&ended, "/log").await.text, "postgres postgres ***\n");
}

#[actix::test]
async fn a_placeholder_is_refused_wherever_a_secret_goes() {
    let world = World::new();
    let token = |secret: &str| format!("[[tokens]]\nname = 'ci'\nrole = 'admin'\nsecret = '{secret}'");
    let tokens = [
        "${DEPLOY_ADMIN_TOKEN}",
        "$DEPLOY_ADMIN_TOKEN",
        "$deploy_admin_token",
        "__DEPLOY_ADMIN_TOKEN__",
        "{{deploy_admin_token}}",
        "$(cat_the_admin_token)",
        "<your-admin-token-here>",
    ];
    let others = [
        "database_url = 'postgres://me:${PASSWORD}@db'".into(),
        format!("{COMMAND}secrets = {{ KEY = '${{{{ secrets.KEY }}}}' }}"),
    ];
    for config in tokens.map(token).into_iter().chain(others) {
        let error = world.prepare(&config).check().await.exits(1).err;
        assert!(error.contains("placeholder") && error.contains("SOLOIST_"), "{config}: {error}");
    }
    world.prepare(&token("$ecret{0123456789}")).check().await.exits(0);
}

#[actix::test]
async fn a_file_can_hold_any_setting() {
    let (world, secret) = (World::new(), "0123456789abcdef");
    let file = |name: &str, text: &str| {
        fs::write(world.path(name), format!("{text}\r\n")).unwrap();
        world.path(name).display().to_string()
    };
    let mut a = world.prepare("database_url = 'absent'\n[[tokens]]\nname = 'ci'\nrole = 'admin'");
    a.set(&[
        ("SOLOIST_DATABASE_URL_FILE", &file("url", &world.database_url)),
        ("SOLOIST_TOKENS_CI_SECRET_FILE", &file("token", secret)),
    ]);
    a.start().await;
    assert_eq!(world.count("replicas").await, 1);
    let mut status = std::process::Command::new(replica::PROGRAM);
    status.args(["status", "--url", &a.url()]).env("SOLOIST_TOKEN_FILE", world.path("token"));
    replica::Output::of(status).await.exits(0);
    for (variables, advice) in [
        ([("SOLOIST_DATABASE_URL", "postgres://other")], "both set"),
        ([("SOLOIST_DATABASE_URL_FILE", "/no/such/file")], "Cannot read the file that SOLOIST_DATABASE_URL_FILE"),
        ([("SOLOIST_DATABASE_URL_FILE", &file("empty", ""))], "is empty"),
    ] {
        a.environment.truncate(2);
        a.set(&variables);
        assert!(a.check().await.exits(1).err.contains(advice), "{advice}");
    }
}

#[actix::test]
async fn a_secret_file_that_no_variable_can_hold_is_passed_by_its_path() {
    let world = World::new();
    let mut a = world.prepare(COMMAND);
    for (name, content) in [("BINARY", vec![0xFF, 0xFE]), ("NUL", vec![b'a', 0]), ("LARGE", vec![b'a'; 200_000])] {
        fs::write(world.path(name), content).unwrap();
    }
    for name in ["BINARY", "NUL", "LARGE", "LATER"] {
        a.set(&[(&format!("SOLOIST_PUBLISH_SECRETS_{name}_FILE"), world.path(name).to_str().unwrap())]);
    }
    a.start().await;
    fs::write(world.path("LATER"), "here").unwrap();
    let run =
        r#"[ -z "${BINARY-}${NUL-}${LARGE-}${LATER-}" ] && ls "$BINARY_FILE" "$NUL_FILE" "$LARGE_FILE" "$LATER_FILE""#;
    a.ends(&a.run("shop", run).await, "succeeded").await;
}
