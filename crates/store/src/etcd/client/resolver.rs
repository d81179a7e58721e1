//! Remembers the members' addresses. ureq would look one up for every request, even on an open
//! connection, so that each read would wait for DNS and fail with it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use ureq::{
    config::Config,
    http::Uri,
    unversioned::{
        resolver::{DefaultResolver, ResolvedSocketAddrs, Resolver},
        transport::NextTimeout,
    },
};

use crate::etcd::lock::lock;

/// A resolver that keeps each answer until it is told to forget it.
#[derive(Debug, Clone, Default)]
pub struct Addresses(Arc<Mutex<HashMap<String, ResolvedSocketAddrs>>>);

impl Addresses {
    /// Forgets the address of a member that does not answer, as it may have moved.
    pub fn forget(&self, member: &str) {
        lock(&self.0).remove(member);
    }
}

impl Resolver for Addresses {
    fn resolve(
        &self,
        uri: &Uri,
        config: &Config,
        timeout: NextTimeout,
    ) -> Result<ResolvedSocketAddrs, ureq::Error> {
        let member = uri.authority().map_or("", |authority| authority.as_str());
        if let Some(known) = lock(&self.0).get(member) {
            return Ok(known.clone());
        }
        let found = DefaultResolver::default().resolve(uri, config, timeout)?;
        lock(&self.0).insert(member.to_owned(), found.clone());
        Ok(found)
    }
}
