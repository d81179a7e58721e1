//! `--disk-quota`.

use ganger_server::Quotas;
use ganger_spec::{BadValue, Bytes};

use crate::error::Result;

/// One use of the option.
#[derive(Clone)]
pub struct DiskQuota {
    /// `None` for everybody who is not named.
    user: Option<String>,
    size: Bytes,
}

pub fn disk_quota(text: &str) -> Result<DiskQuota, BadValue> {
    let (user, size) = match text.rsplit_once('=') {
        Some(("", _)) => return Err(BadValue("there is no user before the `=`".into())),
        Some((user, size)) => (Some(user.to_owned()), size.parse()?),
        None => (None, text.parse()?),
    };
    if size < Bytes::MIB {
        return Err(BadValue("a quota must be at least 1Mi".into()));
    }
    Ok(DiskQuota { user, size })
}

pub fn quotas(given: Vec<DiskQuota>) -> Quotas {
    let mut quotas = Quotas::default();
    for DiskQuota { user, size } in given {
        match user {
            Some(user) => {
                quotas.by_account.insert(user, size);
            }
            None => quotas.default = Some(size),
        }
    }
    quotas
}
