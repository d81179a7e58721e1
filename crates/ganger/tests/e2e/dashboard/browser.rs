//! Chromium, driven over WebDriver.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Running, Sandbox, wait_for, wait_until};

pub struct Browser {
    session: String,
    _driver: Running,
}

fn call(url: &str, body: Value) -> Result<Value, Value> {
    let request = ureq::post(url).config().http_status_as_error(false).proxy(None).build();
    let mut reply = request.send(body.to_string()).unwrap();
    let mut answer: Value = serde_json::from_reader(reply.body_mut().as_reader()).unwrap();
    if reply.status().is_success() { Ok(answer["value"].take()) } else { Err(answer) }
}

impl Browser {
    pub fn open(g: &Sandbox, url: &str) -> Self {
        let mut driver = Command::new("chromedriver");
        let driver = Running::start(
            driver.arg("--port=0").env("TMPDIR", g.path("")).env("HOME", g.path("")),
        );
        let port = wait_for("the driver's port", || {
            Some(
                driver
                    .output()
                    .split_once("successfully on port ")?
                    .1
                    .split_once('.')?
                    .0
                    .to_owned(),
            )
        });
        let mut args = vec![
            "--headless",
            "--disable-gpu",
            "--disable-quic",
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-dev-shm-usage",
            "--window-size=1280,2400",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        ];
        args.extend(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        let wanted =
            json!({"capabilities": {"alwaysMatch": {"goog:chromeOptions": {"args": args}}}});
        let sessions = format!("http://127.0.0.1:{port}/session");
        let id = call(&sessions, wanted).unwrap()["sessionId"].take();
        let browser =
            Self { session: format!("{sessions}/{}", id.as_str().unwrap()), _driver: driver };
        browser.visit(url);
        browser
    }

    fn order(&self, route: &str, body: Value) -> Result<Value, Value> {
        call(&format!("{}/{route}", self.session), body)
    }

    pub fn visit(&self, url: &str) {
        self.order("url", json!({"url": url})).unwrap();
    }

    pub fn go_to(&self, page: &str) {
        self.script(&format!("location.hash = '#/{page}'"));
    }

    pub fn script(&self, body: &str) -> Value {
        self.order("execute/sync", json!({"script": body, "args": []})).unwrap()
    }

    pub fn text(&self, selector: &str) -> String {
        let text = self.script(&format!("return document.querySelector({selector:?})?.innerText"));
        text.as_str().unwrap_or_default().to_owned()
    }

    #[track_caller]
    pub fn shows(&self, selector: &str, text: &str) {
        wait_until(&format!("{text:?} in {selector}"), || self.text(selector).contains(text));
    }

    #[track_caller]
    fn act(&self, path: &str, deed: &str, body: Value) {
        wait_for(path, || {
            let found = self.order("element", json!({"using": "xpath", "value": path})).ok()?;
            let id = found.as_object()?.values().next()?.as_str()?;
            self.order(&format!("element/{id}/{deed}"), body.clone()).ok()
        });
    }

    #[track_caller]
    pub fn click(&self, within: &str, text: &str) {
        self.act(
            &format!("//{within}//*[self::a or self::button][.='{text}']"),
            "click",
            json!({}),
        );
    }

    #[track_caller]
    pub fn type_in(&self, element: &str, keys: &str) {
        self.act(&format!("//{element}"), "value", json!({"text": keys}));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let page = json!({"script": "return document.body.innerText", "args": []});
            eprintln!("the page showed: {:?}", self.order("execute/sync", page));
        }
        let _ = ureq::delete(&self.session).config().proxy(None).build().call();
    }
}
