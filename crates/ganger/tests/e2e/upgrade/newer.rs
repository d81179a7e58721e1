//! What a later release has stored is refused, and left as it is.

use std::fs;

use ganger_controller::schema::VERSION;
use ganger_store::{Batch, Op, Sqlite, Store};

use crate::harness::Sandbox;

/// A stopped server's store, as a later schema would leave it, and a `backup` of that.
fn from_a_later_release() -> Sandbox {
    let g = Sandbox::new();
    g.ok("run -- true");
    g.stop_server();
    let mut store = Sqlite::open(&g.home).unwrap();
    let value = format!("{}:{{}}", VERSION + 1).into_bytes();
    let ops = vec![Op::Put { key: b"#".to_vec(), value }];
    store.commit(&Batch { fence: store.revision().unwrap(), ops, watermark: 0 }).unwrap();
    ganger_store::backup(&store, fs::File::create(g.path("backup")).unwrap()).unwrap();
    store.close();
    g
}

pub fn store_files(g: &Sandbox) -> [Vec<u8>; 3] {
    ["store.db", "store.db-wal", "store.mark"].map(|name| fs::read(g.home.join(name)).unwrap())
}

#[test]
fn a_store_of_a_newer_schema_is_refused_and_not_changed() {
    let g = from_a_later_release();
    let before = store_files(&g);
    for command in ["serve", "ls", "server repair", "server backup another"] {
        let refusal = g.run(command).exits(3).mentions(&[&format!("schema {}", VERSION + 1)]);
        assert!(!refusal.output.contains("damaged"), "{}", refusal.output);
    }
    assert!(store_files(&g) == before);
}

#[test]
fn a_backup_of_a_newer_schema_is_not_restored() {
    let (g, empty) = (from_a_later_release(), Sandbox::without_server());
    let restore = format!("server restore {}", g.path("backup").display());
    empty.run(&restore).exits(3).mentions(&["newer ganger"]);
    assert!(!empty.home.join("store.db").exists());
}
