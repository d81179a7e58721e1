//! Giving settings to this process, or to a child.

use ganger_core::{Limit, ProcessSettings};
use rustix::{
    fs::Mode,
    process::{Resource, Rlimit, setrlimit, umask},
};

use super::{
    limits::{RESOURCES, own_limit},
    login::Login,
};

/// What a child of this process must change in order to have some settings.
#[derive(Debug)]
pub struct Adjustments {
    umask: Mode,
    limits: Vec<(Resource, Rlimit)>,
}

impl Adjustments {
    /// No limit comes out above this process's hard limit, which is first raised if it may be.
    pub fn towards(wanted: &ProcessSettings) -> Self {
        let mut limits = Vec::new();
        for (name, resource, _) in RESOURCES {
            let own = raise_hard_limit(resource, wanted.limit(name));
            let limit = wanted.limit(name).at_most(own.hard);
            if limit != own {
                limits.push((resource, Rlimit { current: limit.soft, maximum: limit.hard }));
            }
        }
        Self { umask: Mode::from_raw_mode(wanted.umask.0), limits }
    }

    /// Makes the changes with only bare system calls, which is safe between a fork and an exec.
    pub fn apply(&self) -> rustix::io::Result<()> {
        umask(self.umask);
        for (resource, limit) in &self.limits {
            setrlimit(*resource, *limit)?;
        }
        Ok(())
    }
}

/// Gives this process the settings of a login, in place of those that it inherited. No hard limit
/// is lowered, since a submitter's may be higher than a login's.
pub fn reset_to_login() {
    let login = Login::of_this_account().settings();
    umask(Mode::from_raw_mode(login.umask.0));
    for (name, resource, _) in RESOURCES {
        let hard = raise_hard_limit(resource, login.limit(name)).hard;
        let soft = login.limit(name).at_most(hard).soft;
        let _ = setrlimit(resource, Rlimit { current: soft, maximum: hard });
    }
}

/// Raises a hard limit, which only a privileged process can, and returns the limit as it then is.
fn raise_hard_limit(resource: Resource, wanted: Limit) -> Limit {
    let own = own_limit(resource);
    let raised = Rlimit { current: own.soft, maximum: wanted.hard };
    if wanted.exceeds(own) && setrlimit(resource, raised).is_ok() {
        return Limit { soft: own.soft, hard: wanted.hard };
    }
    own
}
