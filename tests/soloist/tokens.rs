//! Tokens that are made at run time.

use std::time::{Duration, Instant};

use reqwest::Method;

use crate::{
    access::{secret, tokens},
    support::{world::COMMAND, *},
};

async fn cluster(world: &World, config: &str) -> [Replica; 2] {
    let mut replicas = world.replicas(&(config.to_owned() + COMMAND + &tokens())).await;
    replicas.iter_mut().for_each(|replica| replica.token = Some(secret("admin")));
    replicas
}

pub async fn make(maker: &Replica, token: Value) -> Option<String> {
    Some(text(&maker.post("/v1/tokens", token).await.is(201)["secret"]).into())
}

#[actix::test]
async fn a_token_works_everywhere_at_once_and_only_its_hash_is_kept() {
    let world = World::new();
    let [a, mut b] = cluster(&world, "").await;
    for n in 0..20 {
        b.token = make(&a, json!({ "name": format!("t{n}"), "role": "read" })).await;
        assert_eq!(b.get("/v1/me").await.is(200)["name"], format!("t{n}"));
    }
    let made = a.cli(&["token", "create", "shop", "--role", " Publish", "--apps", "shop-*,blog"]).await.exits(0).out;
    b.token = Some(made.trim().into());
    b.cli(&["publish", "shop-eu"]).await.exits(0);
    b.publish("other", json!({})).await.refused(403, "forbidden");
    until("its use is stored", async || a.list("/v1/tokens").await[0]["last_used_at"].is_string()).await;
    for name in ["shop", "admin", "Soloist"] {
        a.post("/v1/tokens", json!({ "name": name, "role": "read" })).await.refused(409, "name_taken");
    }
    let kept = [
        world.sql("SELECT t::text FROM tokens t").await.concat(),
        json!(a.events("").await).to_string(),
        a.log(),
        b.log(),
    ];
    assert!(!kept.concat().contains(&made.trim()[40..]) && a.cli(&["token", "list"]).await.out.contains("shop-*,blog"));
    b.kill();
    b.start().await;
    b.get("/v1/apps").await.is(200);
    a.cli(&["token", "revoke", "shop"]).await.exits(0);
    a.cli(&["token", "revoke", "shop"]).await.exits(1);
    assert_eq!(each(&a.events("type=token.revoked").await, "by"), ["admin"]);
}

#[actix::test]
async fn a_revocation_or_an_expiry_ends_streams_waits_and_sign_ins_and_a_namesake_inherits_nothing() {
    let world = World::new();
    let [a, mut b] = cluster(&world, "").await;
    let id = text(&a.run("shop", "gate").await["id"]).to_owned();
    let mut published = Vec::new();
    for expires_in in [None, Some("3s")] {
        b.token = make(&a, json!({ "name": "ci", "role": "publish", "expires_in": expires_in })).await;
        let publish = b.request(Method::POST, "/v1/apps/blog/publish").header("idempotency-key", "job-1");
        published.push(a.ends(&Reply::of(publish).await.is(202), "succeeded").await["id"].clone());
        let sign_in =
            b.request(Method::POST, "/signin").header("x-soloist-page", "1").json(&json!({ "token": b.token }));
        let cookie =
            Reply::of(sign_in).await.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap().to_owned();
        let signed_in =
            async || Reply::of(http_client().get(a.url() + "/v1/apps").header("cookie", &cookie)).await.status;
        assert_eq!(signed_in().await, 200);
        let mut streams = Vec::new();
        for path in ["/v1/events/stream".into(), format!("/v1/deployments/{id}/events")] {
            streams.push(b.request(Method::GET, &path).send().await.unwrap().error_for_status().unwrap());
        }
        let (path, revoke) = (format!("/v1/deployments/{id}?wait=10m"), async {
            pause(200).await;
            if expires_in.is_none() {
                a.delete("/v1/tokens/ci").await.is(204);
            }
        });
        tokio::join!(b.get(&path), revoke).0.refused(401, "unauthorized");
        for stream in streams {
            stream.text().await.unwrap();
        }
        b.get("/v1/apps").await.refused(401, "unauthorized");
        make(&a, json!({ "name": "ci", "role": "publish" })).await;
        assert_eq!(signed_in().await, 401);
        a.delete("/v1/tokens/ci").await.is(204);
    }
    assert_ne!(published[0], published[1]);
}

#[actix::test]
async fn a_replica_that_is_cut_off_takes_only_alerts_from_a_token_that_it_cannot_confirm() {
    let (world, sink) = (World::new(), Far::start());
    let link = Proxy::before(&world.database_url).await;
    let mut a = world.replica(&tokens()).await;
    let mut b = world.replica(&(link.database(&world.database_url) + &tokens() + &sink.sink("ops"))).await;
    a.token = Some(secret("admin"));
    let (alerter, reader) = (
        make(&a, json!({ "name": "prometheus", "role": "alert" })).await,
        make(&a, json!({ "name": "viewer", "role": "read" })).await,
    );
    b.token = reader;
    b.get("/v1/apps").await.is(200);
    link.set(Fault::Cut);
    a.delete("/v1/tokens/viewer").await.is(204);
    let revoked = Instant::now();
    for token in [alerter, Some(secret("alert"))] {
        tokio::time::sleep_until((revoked + Duration::from_secs(2)).into()).await;
        let reader = std::mem::replace(&mut b.token, token.clone());
        b.raise("disk_full", &token.unwrap()[..8]).await.is(202);
        b.token = reader;
        b.get("/v1/me").await.refused(503, "unavailable");
    }
    sink.takes("disk_full", 2).await;
    link.set(Fault::None);
    until("it has heard", async || {
        let status = b.get("/v1/apps").await.status;
        assert_ne!(status, 200);
        status == 401
    })
    .await;
}

#[actix::test]
async fn a_token_makes_none_that_reaches_more_or_lasts_longer_and_takes_them_along_when_revoked() {
    let world = World::new();
    let [a, mut b] = cluster(&world, "").await;
    b.token =
        make(&a, json!({ "name": "owner", "role": "admin", "apps": ["shop-*"], "tenant": "shop", "expires_in": "1h" }))
            .await;
    for (field, more) in [
        ("apps", json!(["*"])),
        ("apps", json!(["shop*"])),
        ("apps", json!(["shop-eu", "blog"])),
        ("slugs", json!(["billing"])),
        ("tenant", json!("other")),
        ("expires_in", json!("2h")),
        ("role", json!("alert")),
    ] {
        let mut token = json!({ "name": "child", "role": "read" });
        token[field] = more;
        b.post("/v1/tokens", token).await.refused(403, "forbidden");
    }
    make(&a, json!({ "name": "wider", "role": "read", "apps": ["shop-*", "blog"], "tenant": "shop" })).await;
    b.delete("/v1/tokens/wider").await.refused(404, "not_found");
    b.token = make(&b, json!({ "name": "child", "role": "admin" })).await;
    let listed = b.list("/v1/tokens").await;
    assert_eq!(each(&listed, "name"), ["child", "owner"]);
    assert!(["apps", "tenant", "expires_at"].iter().all(|limit| listed[0][limit] == listed[1][limit]));

    // The test holds the child's row as its making of a grandchild does, while the revocation begins.
    let client = world.connect().await;
    let grandchild = "INSERT INTO tokens (id, name, hash, role, parent, created_by) \
                      SELECT gen_random_uuid(), 'grandchild', hash, role, id, name FROM tokens WHERE name = 'child' FOR KEY SHARE";
    client.batch_execute(&format!("BEGIN; {grandchild}")).await.unwrap();
    let commit = async { (pause(300).await, client.batch_execute("COMMIT").await.unwrap()) };
    tokio::join!(a.delete("/v1/tokens/owner"), commit).0.is(204);
    assert_eq!(each(&a.list("/v1/tokens").await, "name"), ["wider"]);
    until("it has ended", async || b.get("/v1/me").await.status == 401).await;
}

#[actix::test]
async fn a_limited_token_takes_only_its_own_slugs_and_keeps_one_that_it_was_given() {
    let world = World::new();
    let [a, mut b] = cluster(&world, "").await;
    a.ends(&a.publish("shop_old", json!({ "slug": "legacy" })).await.is(202), "succeeded").await;
    a.publish("hidden", json!({ "slug": "shop-taken" })).await.is(202);
    b.token = Some(secret("shops"));
    for (app, slug) in [("shop_eu", "billing"), ("shop_eu", "legacy"), ("shop_old", "billing"), ("blog", "blog-2")] {
        b.publish(app, json!({ "slug": slug })).await.refused(403, "forbidden");
    }
    assert!(
        !b.publish("shop_eu", json!({ "slug": "shop-taken" }))
            .await
            .refused(409, "slug_taken")
            .to_string()
            .contains("hidden")
    );
    for (app, slug) in
        [("shop_eu", None), ("shop_us", Some("shop-america")), ("shop_old", None), ("shop_old", Some("legacy"))]
    {
        b.publish(app, json!({ "slug": slug, "if_busy": "queue" })).await.is(202);
    }
    b.token = make(&a, json!({ "name": "www", "role": "admin", "apps": ["site*"], "slugs": ["WWW*"] })).await;
    b.publish("site", json!({})).await.refused(403, "forbidden");
    b.put("/v1/apps/site/freeze", json!({})).await.refused(403, "forbidden");
    b.publish("site", json!({ "slug": "www2" })).await.is(202);
}

#[actix::test]
async fn only_the_listed_origins_may_read_and_none_may_write_or_use_a_cookie() {
    let world = World::new();
    let [a, _] = cluster(&world, "cors_origins = ['https://App.example.com/', 'https://*.tenants.example']\n").await;
    let closed = world.replica(&tokens()).await;
    let allowed = async |replica: &Replica, origin: &str, method: &str| {
        let ask = http_client().request(Method::OPTIONS, replica.url() + "/v1/events/stream").header("origin", origin);
        let ask = ask
            .header("access-control-request-method", method)
            .header("access-control-request-headers", "authorization,last-event-id");
        let reply = Reply::of(ask).await;
        assert!(!reply.headers.contains_key("access-control-allow-credentials"));
        reply.status == 200 && reply.headers.get("access-control-allow-origin").is_some_and(|given| given == origin)
    };
    for origin in ["https://app.example.com", "https://acme.tenants.example"] {
        assert!(
            allowed(&a, origin, "GET").await
                && !allowed(&a, origin, "POST").await
                && !allowed(&closed, origin, "GET").await
        );
        let reply = Reply::of(a.request(Method::GET, "/v1/apps").header("origin", origin)).await;
        assert_eq!(reply.headers["access-control-allow-origin"], origin);
    }
    for origin in
        ["http://app.example.com", "https://app.example.com.evil.example", "https://eviltenants.example", "null"]
    {
        assert!(!allowed(&a, origin, "GET").await, "{origin}");
    }
    Reply::of(a.request(Method::POST, "/v1/apps/shop/publish").header("origin", a.url())).await.is(202);
}

#[actix::test]
async fn a_replica_starts_with_all_of_many_tokens_and_one_tenant_cannot_use_them_up() {
    let world = World::new();
    let [a, mut b] = cluster(&world, "").await;
    b.token = make(&a, json!({ "name": "owner", "role": "admin", "apps": ["shop-*"] })).await;
    let last = make(&b, json!({ "name": "last", "role": "admin", "apps": ["shop-eu"] })).await;
    let children = "INSERT INTO tokens (id, name, hash, role, apps, parent, limited_by, created_by) \
                    SELECT gen_random_uuid(), 'child-' || n, hash, role, apps, id, id, name FROM tokens, generate_series(1, 9000) n WHERE name = 'owner'";
    world.sql(children).await;
    b.post("/v1/tokens", json!({ "name": "more", "role": "read" })).await.refused(400, "invalid_request");
    b.kill();
    b.start().await;
    b.token = last;
    b.post("/v1/tokens", json!({ "name": "narrower", "role": "read" })).await.refused(400, "invalid_request");
    b.signal(nix::sys::signal::Signal::SIGSTOP);
    a.delete("/v1/tokens/owner").await.is(204);
    until("they are in the feed", async || world.count("new_events").await == 0).await;
    pause(1500).await;
    b.signal(nix::sys::signal::Signal::SIGCONT);
    until("it has heard", async || {
        let status = b.get("/v1/me").await.status;
        assert_ne!(status, 200);
        status == 401
    })
    .await;
}
