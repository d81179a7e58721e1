//! The nginx example, under load.

use std::{
    fs,
    io::{Read, Write},
    net::TcpStream,
    path::Path,
    sync::{
        Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use crate::harness::{Sandbox, enter_own_network, wait_until};

const NGINX: &str = r#"nginx -p "$PWD" -c nginx.conf -e stderr"#;

fn get() -> std::io::Result<String> {
    let (mut stream, mut reply) = (TcpStream::connect("127.0.0.1:8080")?, String::new());
    stream.write_all(b"GET /web.yaml HTTP/1.0\r\n\r\n")?;
    stream.read_to_string(&mut reply)?;
    Ok(reply)
}

/// Runs its function when the test ends, however it does.
struct Finally<F: Fn()>(F);

impl<F: Fn()> Drop for Finally<F> {
    fn drop(&mut self) {
        self.0();
    }
}

#[test]
#[ignore = "needs root, nginx and Python"]
fn no_request_fails_across_a_deploy_a_bounce_and_a_crash_in_the_middle_of_each() {
    enter_own_network();
    let (g, example) =
        (Sandbox::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../../examples/nginx"));
    for name in ["nginx.conf", "balance.sh", "web.yaml"] {
        fs::copy(example.join(name), g.path(name)).unwrap();
    }
    // Left to itself, nginx would hide a dead instance by trying the next.
    let config = fs::read_to_string(g.path("nginx.conf")).unwrap();
    let config = config.replace("proxy_pass", "proxy_next_upstream off; proxy_pass");
    g.write("nginx.conf", format!("user root;\n{config}"));
    g.spawn_script(NGINX).finish().exits(0);
    let _nginx = Finally(|| drop(g.spawn_script(&format!("{NGINX} -s stop")).finish()));
    g.ok("apply --wait web.yaml");
    wait_until("nginx to have them", || get().is_ok_and(|reply| reply.contains("200 OK")));

    let (served, failed) = (AtomicUsize::new(0), Mutex::new(Some(Vec::new())));
    let failures = thread::scope(|scope| {
        let _enough = Finally(|| drop(failed.lock().unwrap().take()));
        for _ in 0..3 {
            scope.spawn(|| {
                loop {
                    let reply = get().unwrap_or_else(|error| error.to_string());
                    match failed.lock().unwrap().as_mut() {
                        None => return,
                        Some(_) if reply.contains("200 OK") && reply.contains("kind: service") => {
                            _ = served.fetch_add(1, Relaxed)
                        }
                        Some(failed) => failed.push(reply),
                    }
                }
            });
        }
        let yaml = fs::read_to_string(g.path("web.yaml")).unwrap();
        g.write("next.yaml", yaml + "env: {VERSION: 2}\n");
        for operation in ["apply --wait next.yaml", "bounce --wait web"] {
            let (before, old) = (served.load(Relaxed), g.instances(2));
            let waiting = g.spawn(operation);
            let instances = || g.parent("web").service.unwrap().instances;
            wait_until("a new instance", || {
                instances().iter().any(|new| old.iter().all(|earlier| earlier.job < new.job))
            });
            g.crash_and_restart_server();
            wait_until("an old one to be leaving", || !instances().contains(&old[0]));
            g.crash_and_restart_server();
            waiting.finish().exits(0);
            assert!(
                g.instances(2).iter().all(|new| old.iter().all(|earlier| earlier.job < new.job))
            );
            assert!(served.load(Relaxed) > before);
        }
        failed.lock().unwrap().clone()
    });
    println!("{} requests were served", served.load(Relaxed));
    assert_eq!(failures, Some(Vec::new()));
    g.ok("rm web");
    assert!(g.lines("members.conf").is_empty());
}
