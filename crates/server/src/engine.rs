//! The one place in the server that knows which engines there are. All the rest goes through
//! [`Engine`].

use std::{fs, ops::Deref};

use ganger_client::Home;
use ganger_engine::Engine;
use ganger_kube::{Cluster, KubernetesEngine};
use ganger_local::LocalEngine;

/// The engine that a server was told to use. It dereferences to that [`Engine`].
#[derive(Clone)]
pub enum EngineConfig {
    Local(LocalEngine),
    Kubernetes(KubernetesEngine),
}

impl Deref for EngineConfig {
    type Target = dyn Engine;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Local(engine) => engine,
            Self::Kubernetes(engine) => engine,
        }
    }
}

impl EngineConfig {
    /// The engine of a server that is started on demand. It has the capacity of a server that
    /// crashed in the same folder, so that waiting jobs fit as they did.
    pub(crate) fn on_demand(home: &Home) -> Self {
        let json = fs::read(home.overrides()).unwrap_or_default();
        Self::Local(LocalEngine { capacity: serde_json::from_slice(&json).unwrap_or_default() })
    }

    /// Leaves a note for [`Self::on_demand`]. A full disk must not keep a server from starting,
    /// so a failure is ignored.
    pub(crate) fn remember(&self, home: &Home) {
        if let Self::Local(engine) = self
            && let Ok(json) = serde_json::to_vec(&engine.capacity)
        {
            let _ = fs::write(home.overrides(), json);
        }
    }

    /// The cluster whose objects the operator would watch.
    pub fn cluster(&self) -> Option<&Cluster> {
        match self {
            Self::Local(_) => None,
            Self::Kubernetes(engine) => Some(&engine.cluster),
        }
    }
}
