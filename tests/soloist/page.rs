//! The web page, in real Chromium.

use crate::{
    access::{secret, tokens},
    support::{
        browser::{Browser, ENTER},
        world::COMMAND,
        *,
    },
};

#[actix::test]
async fn b7_a_double_click_and_a_second_tab_on_another_replica_follow_one_build() {
    let world = World::new();
    let ([a, b], browser) = tokio::join!(world.replicas(COMMAND), Browser::start(&world));
    world.script(
        "deploy.sh",
        &world
            .lines("deploy.sh")
            .join("\n")
            .replace("$SOLOIST_PARAM_RUN", "echo building $SOLOIST_REVISION; gate; echo done"),
    );
    let first = browser.new_tab().await;
    browser.open(&a, "apps/shop").await;
    browser.fill("[name=revision]", "v1").await;
    browser.double_click("Publish").await;
    browser.shows(".log", "building v1").await;
    assert!(!browser.has(".error, dialog").await);

    browser.new_tab().await;
    browser.open(&b, "apps/shop").await;
    browser.click("Publish").await;
    browser.shows(".notice.info", "You are following that build").await;
    browser.shows(".log", "building v1").await;
    browser.fill("[name=revision]", &format!("v2{ENTER}")).await;
    browser.shows(".notice.info", "another request (revision v1). Yours has not started").await;
    assert!(!browser.has(".error, dialog").await && world.builds().len() == 1);
    browser.click("Queue mine").await;
    browser.shows(".slots section:nth-child(3)", "v2").await;

    let app = a.app("shop").await;
    world.open(&app["running"]);
    world.open(&app["queued"]);
    browser.shows(".log", "building v2\ndone").await;
    browser.call("/window", first).await;
    browser.shows(".slots section:first-child", "v2").await;
    browser.shows(".log", "building v1\ndone").await;
    assert!(!browser.has(".error, dialog").await && world.builds().len() == 2);
}

#[actix::test]
async fn an_admin_signs_in_by_keyboard_renames_cancels_rolls_back_and_freezes() {
    let world = World::new();
    let config = COMMAND.to_owned() + &tokens();
    let (mut a, browser) = tokio::join!(world.replica(&config), Browser::start(&world));
    a.token = Some(secret("admin"));
    a.publish("rival", json!({ "slug": "shop" })).await.is(202);
    browser.open(&a, "apps/shop").await;
    browser.fill("#token", &format!("wrong{ENTER}")).await;
    browser.shows(".error", "not known").await;
    browser.fill("#token", &format!("{}{ENTER}", secret("admin"))).await;

    browser.fill("[name=revision]", &format!("v1{ENTER}")).await;
    browser.shows(".error", "belongs to another app").await;
    browser.click("Rename").await;
    browser.fill("dialog input:focus", &format!("store{ENTER}")).await;
    browser.shows(".slots section:first-child", "v1").await;
    assert_eq!(a.app("shop").await["slug"], "store");

    a.ends(&a.publish("shop", json!({ "revision": "v2" })).await.is(202), "succeeded").await;
    let endless = a.run("shop", "gate").await;
    browser.click("Cancel").await;
    browser.click("Cancel the publish").await;
    assert_eq!(a.ends(&endless, "cancelled").await["cancelled_by"], "admin");
    browser.click("Roll back").await;
    browser.click("Roll back").await;
    browser.shows(".error", "can mean two things").await;
    browser.click("Roll back to v1").await;
    browser.shows(".timeline li:first-child", "v1liverollback by admin").await;
    browser.click("Freeze").await;
    browser.fill("dialog input", &format!("an incident{ENTER}")).await;
    browser.shows(".notice", "Frozen by admin: an incident").await;
    browser.click("Unfreeze").await;
    until("it is unfrozen", async || a.app("shop").await["frozen"].is_null()).await;
    browser.click("Sign out").await;
    until("it asks for a token", async || browser.has("#token").await).await;
}

#[actix::test]
async fn every_view_keeps_text_as_text_and_fits_a_phone() {
    const MARKUP: &str = "<img src=x onerror=alert(1)><b id=injected>";
    let world = World::new();
    let config = format!(
        "replica_name = '{MARKUP}'\n{COMMAND}[[jobs]]\nname = 'meter'\nevery = '1s'\ncommand = ['echo', '{MARKUP}']"
    );
    let (a, browser) = tokio::join!(world.replica(&config), Browser::start(&world));
    let run = format!("echo '{MARKUP}'; echo 'javascript:alert(1)' >$SOLOIST_URL_FILE");
    a.ends(&a.publish("shop", json!({ "revision": MARKUP, "params": { "run": run } })).await.is(202), "succeeded")
        .await;
    a.post("/v1/alerts", json!({ "name": MARKUP, "subject": MARKUP, "message": MARKUP })).await.is(202);
    a.raise(MARKUP, MARKUP).await.is(200);
    a.put("/v1/workspaces/w1", json!({ "sandbox_id": "s".repeat(64), "state": "paused" })).await.is(200);
    world
        .sql("INSERT INTO apps (id, slug) SELECT 'tenant-' || n, 'tenant-' || n FROM generate_series(1, 100000) n")
        .await;
    let phone = json!({ "width": 375, "height": 700, "deviceScaleFactor": 1, "mobile": false });
    browser.call("/goog/cdp/execute", json!({ "cmd": "Emulation.setDeviceMetricsOverride", "params": phone })).await;
    for (view, selector, wanted) in [
        ("apps/shop", ".log", MARKUP),
        ("alerts", "td", "1 ×"),
        ("jobs", ".log", MARKUP),
        ("workspaces", "td", "paused"),
        ("replicas", "td", MARKUP),
        ("apps", "td", MARKUP),
    ] {
        browser.open(&a, view).await;
        browser.shows(selector, wanted).await;
        assert!(!browser.has("#injected, main img, a[href^=javascript]").await, "{view}");
        assert_eq!(
            browser.evaluate("innerWidth == 375 && document.documentElement.scrollWidth <= innerWidth").await,
            true,
            "{view}"
        );
    }
    browser.fill("[type=search]", "tenant-9999").await;
    browser.shows("tbody tr:last-child", "tenant-99999").await;
    assert_eq!(browser.evaluate("document.querySelectorAll('tbody tr').length").await, 11);
    let foreign =
        "performance.getEntriesByType('resource').filter(entry => !entry.name.startsWith(location.origin)).length";
    assert_eq!(browser.evaluate(foreign).await, 0);
}

#[actix::test]
async fn the_events_lead_to_the_log_of_an_earlier_deployment() {
    let world = World::new();
    let (a, browser) = tokio::join!(world.replica(COMMAND), Browser::start(&world));
    let failed = a.ends(&a.run("shop", "echo no Dockerfile; false").await, "failed").await;
    a.run("shop", "echo later; gate").await;
    a.put("/v1/apps/shop/freeze", json!({ "reason": "<b>an incident</b>" })).await.is(200);
    browser.open(&a, "events").await;
    browser.shows("tbody tr", "<b>an incident</b>").await;
    let link = format!("a[href='#/apps/shop/{}']", text(&failed["id"]));
    browser.evaluate(&format!("document.querySelector({link:?}).click()")).await;
    browser.shows(".log", "no Dockerfile").await;
}
