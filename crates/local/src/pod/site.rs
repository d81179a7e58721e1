//! What the attempts of one job share while any of them lives: ports and a container network.
//!
//! A site is a folder with a file for each member. The first to join sets things up, and the
//! last to leave takes them down.

use std::{
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use ganger_linux::{lock, random};
use ganger_spec::JobId;

use super::{
    Places, Roster,
    places::{load, make_folder, store},
    ports::Block,
};
use crate::{
    container::{Network, Runtime},
    protocol::KeeperId,
};

/// Nobody else can look at the site while this exists.
pub struct Site {
    job: JobId,
    folder: PathBuf,
    _locked: File,
}

impl Site {
    pub fn lock(places: &Places, job: JobId) -> io::Result<Self> {
        make_folder(&places.sites())?;
        // One file serves all jobs, because a lock's file can never be removed safely.
        let file = File::options().append(true).create(true).open(places.sites().join("lock"))?;
        lock::exclude(&file, job.0..job.0 + 1)?;
        Ok(Self { job, folder: places.site(job), _locked: file })
    }

    pub fn join(&self, keeper: KeeperId) -> io::Result<()> {
        make_folder(&self.members())?;
        File::create(self.members().join(keeper.to_string())).map(drop)
    }

    pub fn ports(&self, roster: &Roster) -> io::Result<Block> {
        let path = self.folder.join("ports");
        if let Some(first) = load(&path)? {
            return Block::join(first, roster.ports);
        }
        let block = Block::choose(roster.ports, self.seed(), &roster.declared_ports())?;
        store(&path, &block.first).map(|()| block)
    }

    pub fn network(&self, runtime: &Runtime, roster: &Roster) -> io::Result<Network> {
        let path = self.folder.join("network");
        if let Some(network) = load(&path)? {
            return Ok(network);
        }
        // The name is noted first, so that a network is never made and then forgotten.
        self.remove_network(runtime)?;
        let name = format!("ganger-{}-{:016x}", self.job, random());
        store(&self.network_name(), &name)?;
        let network = Network::create(runtime, name, roster.contained, self.seed())?;
        store(&path, &network).map(|()| network)
    }

    /// The site goes with its last member, even if its network cannot be removed.
    pub fn leave(self, keeper: KeeperId, runtime: Option<&Runtime>) -> io::Result<()> {
        let _ = fs::remove_file(self.members().join(keeper.to_string()));
        if fs::read_dir(self.members()).is_ok_and(|mut others| others.next().is_some()) {
            return Ok(());
        }
        let _ = fs::remove_file(self.folder.join("network"));
        let removed = runtime.map_or(Ok(()), |runtime| self.remove_network(runtime));
        let _ = fs::remove_dir_all(&self.folder);
        removed
    }

    fn remove_network(&self, runtime: &Runtime) -> io::Result<()> {
        load::<String>(&self.network_name())?.map_or(Ok(()), |it| Network::remove(runtime, &it))
    }

    fn members(&self) -> PathBuf {
        self.folder.join("members")
    }

    fn network_name(&self) -> PathBuf {
        self.folder.join("network-name")
    }

    /// The same each time that this job sets its site up.
    fn seed(&self) -> u32 {
        crc32fast::hash(self.folder.as_os_str().as_bytes())
    }
}
