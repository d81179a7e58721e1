//! The Lease that says which store acts for an installation.
//!
//! An installation has a name, which its options give, and an id, which its pods and objects carry.
//! Its Lease has both, and is held by a store. An empty store takes over the installation of its own
//! name once that Lease has run out, and the store that held it can then never act again.

mod succession;

use std::{cell::Cell, fmt, sync::Arc, time::Duration};

use ganger_engine::{Moment, Tenure};
use ganger_spec::{JobId, kubernetes::is_dns_label};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp};
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

pub use self::succession::{find, succeed, wait_until_run_out};
use crate::{
    api::{Api, ApiError, Call, collection_path, object_path},
    json::text,
    metadata::INSTALLATION,
};

const VERSION: &str = "coordination.k8s.io/v1";
/// The annotation that holds the installation's name.
const NAME: &str = "ganger.dev/name";
/// The annotation that holds the highest id of a job that has started.
const LAST_JOB: &str = "ganger.dev/last-job";

/// How long a new Lease lasts. Holder and successor both go by what the Lease itself says.
const DURATION: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_secs(1);
const RENEWAL_TIMEOUT: Duration = Duration::from_secs(5);

/// What an installation is known by when its store is lost. Its Lease is in `namespace`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct InstallationName {
    namespace: String,
    name: String,
}

/// 16 hexadecimal digits that stand for the text.
fn fingerprint(text: &str) -> String {
    digest(&SHA256, text.as_bytes()).as_ref()[..8]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

impl InstallationName {
    /// Reads `NAMESPACE/NAME`, or a `NAME` in the default namespace.
    pub fn parse(text: &str, default_namespace: &str) -> Result<Self, String> {
        let (namespace, name) = text.split_once('/').unwrap_or((default_namespace, text));
        if !is_dns_label(namespace) || !is_dns_label(name) {
            return Err(format!("{text:?} is not the name of an installation"));
        }
        Ok(Self { namespace: namespace.into(), name: name.into() })
    }

    /// A name that is the same for all servers of which the same words are true.
    pub fn default_for(description: &str) -> String {
        format!("ganger-{}", &fingerprint(description)[..10])
    }

    /// The id of an installation that begins under this name. So its work can be found even when
    /// its Lease is gone.
    pub(crate) fn first_id(&self) -> String {
        fingerprint(&self.to_string())
    }

    fn collection(&self) -> String {
        collection_path(VERSION, &self.namespace, "leases")
    }

    fn new_lease(&self, installation: &str, store: &str) -> Value {
        json!({
            "metadata": {
                "name": lease_name(installation), "labels": {INSTALLATION: installation},
                "annotations": {NAME: self.to_string()},
            },
            "spec": {"holderIdentity": store, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now()},
        })
    }
}

impl fmt::Display for InstallationName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

fn lease_name(installation: &str) -> String {
    format!("ganger-{installation}")
}

fn now() -> MicroTime {
    MicroTime(Timestamp::now())
}

/// A Lease as the API server gave it.
pub struct Lease(Value);

impl Lease {
    pub fn installation(&self) -> &str {
        text(&self.0["metadata"]["labels"][INSTALLATION])
    }

    pub fn path(&self) -> String {
        let metadata = &self.0["metadata"];
        object_path(
            &collection_path(VERSION, text(&metadata["namespace"]), "leases"),
            text(&metadata["name"]),
        )
    }

    fn annotation(&self, key: &str) -> &str {
        text(&self.0["metadata"]["annotations"][key])
    }

    /// A copy of a Lease in another namespace counts for nothing.
    fn is_in_its_namespace(&self) -> bool {
        self.annotation(NAME).split('/').next() == self.0["metadata"]["namespace"].as_str()
    }

    fn holder(&self) -> &str {
        text(&self.0["spec"]["holderIdentity"])
    }

    fn is_anothers(&self, store: &str) -> bool {
        !self.holder().is_empty() && self.holder() != store
    }

    /// `None` once an uninstall has given the Lease up.
    fn renewed(&self) -> Option<Timestamp> {
        text(&self.0["spec"]["renewTime"]).parse().ok()
    }

    fn duration(&self) -> Duration {
        self.0["spec"]["leaseDurationSeconds"].as_u64().map_or(DURATION, Duration::from_secs)
    }

    fn last_job(&self) -> JobId {
        self.annotation(LAST_JOB).parse().unwrap_or_default()
    }
}

/// Renews a store's Lease, and with it the store's [`Tenure`].
pub struct Holder {
    /// A connection of its own, whose calls wait for no others and need no tenure.
    api: Api,
    name: InstallationName,
    installation: String,
    tenure: Arc<Tenure>,
    last_job: Cell<JobId>,
    has_held: Cell<bool>,
    has_warned: Cell<bool>,
}

impl Holder {
    /// The tenure is not held until the first renewal.
    pub fn new(
        api: Api,
        name: InstallationName,
        installation: String,
        tenure: Arc<Tenure>,
    ) -> Self {
        tenure.limit(Moment::now(), Duration::ZERO);
        let last_job = tenure.inherited.last_job.into();
        // Only by its Lease does a store come to act for an installation of another id.
        let has_held = (installation != tenure.store).into();
        Self { api, name, installation, tenure, last_job, has_held, has_warned: false.into() }
    }

    /// Takes note of a job whose id a successor must not give out again.
    pub fn note_job(&self, job: JobId) {
        self.last_job.set(self.last_job.get().max(job));
    }

    /// Renews after `delay`, and so on. Returns when another store has the Lease.
    pub async fn keep(&self, mut delay: Duration) {
        while !self.tenure.is_lost() {
            sleep(delay).await;
            delay = self.renew().await;
        }
    }

    /// Returns how soon to renew again.
    pub async fn renew(&self) -> Duration {
        let asked = Moment::now();
        let duration = match timeout(RENEWAL_TIMEOUT, self.write()).await {
            Ok(Ok(lease)) if !lease.is_anothers(&self.tenure.store) => {
                self.has_held.set(true);
                lease.duration()
            }
            Ok(Ok(_)) => {
                self.tenure.lose();
                return Duration::ZERO;
            }
            Ok(Err(error)) if self.can_do_without(&error) => {
                if !self.has_warned.replace(true) {
                    tracing::warn!(
                        "without its Lease, this server's work cannot be taken over if its store is lost: {error}"
                    );
                }
                DURATION
            }
            Ok(Err(error @ ApiError { code: 403, .. })) => {
                if !self.has_warned.replace(true) {
                    tracing::error!(
                        "this server changes nothing in the cluster until it can renew its Lease: {error}"
                    );
                }
                return RETRY_DELAY;
            }
            _ => return RETRY_DELAY,
        };
        // The last third is for calls that are under way, and for clocks that differ in pace.
        self.tenure.limit(asked, duration * 2 / 3);
        duration / 6
    }

    /// Whether no successor can be watching for a Lease of this store's: it has never had one, or
    /// the namespace can hold none.
    fn can_do_without(&self, error: &ApiError) -> bool {
        match error.code {
            403 => !self.has_held.get() || error.message.contains("being terminated"),
            code => code == 404,
        }
    }

    /// Returns the Lease as it then is, whoever has it.
    async fn write(&self) -> Result<Lease, ApiError> {
        let leases = self.name.collection();
        let path = object_path(&leases, &lease_name(&self.installation));
        let found = match self.api.send(&Call::get(&path)).await {
            Err(ApiError { code: 404, .. }) => {
                let lease = self.name.new_lease(&self.installation, &self.tenure.store);
                return self.api.send(&Call::create(&leases, &lease)).await.map(Lease);
            }
            found => Lease(found?),
        };
        if found.is_anothers(&self.tenure.store) {
            return Ok(found);
        }
        let last_job = found.last_job().max(self.last_job.get());
        let patch = json!({
            "metadata": {
                "resourceVersion": found.0["metadata"]["resourceVersion"],
                "annotations": {NAME: self.name.to_string(), LAST_JOB: last_job},
            },
            "spec": {"holderIdentity": self.tenure.store, "renewTime": now()},
        });
        self.api.send(&Call::merge_patch(&path, &patch)).await.map(Lease)
    }
}
