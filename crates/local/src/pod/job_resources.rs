//! What the attempts of one job share while any of them lives: ports and a container network.
//!
//! Both are noted in a folder, which also has a file for each keeper that uses them. The first to
//! join sets them up, and the last to leave takes them down.

use std::{
    fs::{self, File},
    io,
    os::unix::ffi::OsStrExt,
    path::PathBuf,
};

use ganger_linux::{lock, random};
use ganger_spec::JobId;

use super::{peer_table::PeerTable, ports::PortBlock};
use crate::{
    container::{Network, Runtime},
    keeper_id::KeeperId,
    state::{StateDirs, load_json, make_folder, store_json},
};

/// Exclusive access to a job's shared ports and network, across processes, for as long as this
/// exists.
pub struct JobResources {
    job: JobId,
    folder: PathBuf,
    _locked: File,
}

impl JobResources {
    /// Waits until no other process has the job's resources.
    pub fn lock(dirs: &StateDirs, job: JobId) -> io::Result<Self> {
        make_folder(&dirs.job_resources_root())?;
        // One file serves all jobs, because a lock's file can never be removed safely.
        let file = File::options()
            .append(true)
            .create(true)
            .open(dirs.job_resources_root().join("lock"))?;
        lock::exclude(&file, job.0..job.0 + 1)?;
        Ok(Self { job, folder: dirs.job_resources(job), _locked: file })
    }

    pub fn join(&self, keeper: KeeperId) -> io::Result<()> {
        make_folder(&self.keepers())?;
        File::create(self.keepers().join(keeper.to_string())).map(drop)
    }

    /// Shares in the job's block of ports, which the first caller chooses.
    pub fn ports(&self, peers: &PeerTable) -> io::Result<PortBlock> {
        let path = self.folder.join("ports");
        if let Some(first) = load_json(&path)? {
            return PortBlock::join(first, peers.ports);
        }
        let block = PortBlock::choose(peers.ports, self.seed(), &peers.declared_ports())?;
        store_json(&path, &block.first).map(|()| block)
    }

    /// The job's network, which the first caller makes.
    pub fn network(&self, runtime: &Runtime, peers: &PeerTable) -> io::Result<Network> {
        let path = self.folder.join("network");
        if let Some(network) = load_json(&path)? {
            return Ok(network);
        }
        // The name is noted first, so that a network is never made and then forgotten.
        self.remove_network(runtime)?;
        let name = format!("ganger-{}-{:016x}", self.job, random());
        store_json(&self.network_name(), &name)?;
        let network = Network::create(runtime, name, peers.contained, self.seed())?;
        store_json(&path, &network).map(|()| network)
    }

    /// Ends the keeper's share. The folder goes with the last one, even if the network cannot be
    /// removed.
    pub fn leave(self, keeper: KeeperId, runtime: Option<&Runtime>) -> io::Result<()> {
        let _ = fs::remove_file(self.keepers().join(keeper.to_string()));
        if fs::read_dir(self.keepers()).is_ok_and(|mut others| others.next().is_some()) {
            return Ok(());
        }
        let _ = fs::remove_file(self.folder.join("network"));
        let removed = runtime.map_or(Ok(()), |runtime| self.remove_network(runtime));
        let _ = fs::remove_dir_all(&self.folder);
        removed
    }

    fn remove_network(&self, runtime: &Runtime) -> io::Result<()> {
        match load_json::<String>(&self.network_name())? {
            Some(name) => Network::remove(runtime, &name),
            None => Ok(()),
        }
    }

    fn keepers(&self) -> PathBuf {
        self.folder.join("members")
    }

    fn network_name(&self) -> PathBuf {
        self.folder.join("network-name")
    }

    /// A number that is the same each time that this job sets its resources up.
    fn seed(&self) -> u32 {
        crc32fast::hash(self.folder.as_os_str().as_bytes())
    }
}
