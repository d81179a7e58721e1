//! Backup and restore, straight to and from a store.

use std::{
    fs::File,
    io::{BufReader, Seek, Write},
};

use anyhow::{Context, bail, ensure};
use ganger_client::{Home, Setup};
use ganger_controller::schema;
use ganger_store::{Election, Etcd, EtcdConfig, EtcdReader, Sqlite};

use crate::{StoreConfig, leader::campaign_once};

/// Writes a backup, and returns the number of records. An etcd store may be in use meanwhile.
pub fn backup(home: &Home, store: &StoreConfig, out: impl Write) -> anyhow::Result<u64> {
    match store {
        StoreConfig::Sqlite => {
            let folder = home.path().display();
            if let Some(url) = Setup::load(home)?.etcd {
                bail!("the last server in {folder} kept its state in etcd; pass --store {url}");
            }
            ensure!(home.has_store(), "there is no store in {folder}");
            let _lock = home.lock_stopped()?;
            let store = Sqlite::open_if(home.path(), schema::refuse_newer)?;
            let records = ganger_store::backup(&store, out);
            store.close();
            Ok(records?)
        }
        StoreConfig::Etcd(config) => {
            let records =
                EtcdReader::new(config)?.snapshot(|store| ganger_store::backup(store, out))??;
            ensure!(records > 0, "there is no store at {config}");
            Ok(records)
        }
    }
}

/// Fills a store that is empty and that no server uses. Returns the number of records.
pub fn restore(home: &Home, store: &StoreConfig, file: File) -> anyhow::Result<u64> {
    let mut input = BufReader::new(file);
    schema::refuse_newer_backup(&mut input)?;
    input.rewind()?;
    match store {
        StoreConfig::Sqlite => {
            let _lock = home.lock_stopped()?;
            let mut store = Sqlite::open_to_restore(home.path())?;
            let records = ganger_store::restore(input, &mut store);
            store.close();
            let records = records?;
            Setup { etcd: None, ..Setup::load(home)? }.save(home)?;
            Ok(records)
        }
        StoreConfig::Etcd(config) => {
            let leadership = keep_servers_out(config)?;
            Ok(ganger_store::restore(input, &mut Etcd::open_to_restore(config, &leadership)?)?)
        }
    }
}

/// Becomes the leader, so that no server can.
fn keep_servers_out(config: &EtcdConfig) -> anyhow::Result<ganger_store::Leadership> {
    let won = campaign_once(&Election::new(config, "restore")?)?;
    won.with_context(|| format!("a server is using {config}; a restore needs an empty store"))
}
