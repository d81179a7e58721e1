//! What can go wrong with etcd, and how it is worded for the caller.

use crate::StoreError;

/// Why a call to etcd, or a batch of several, failed.
#[derive(Debug, thiserror::Error)]
pub enum EtcdError {
    #[error("no member of etcd can serve: {0}")]
    Unreachable(String),
    #[error("etcd refuses: {0}")]
    Refused(String),
    #[error("etcd has reached its quota; compact and defragment it, then disarm its alarm")]
    NoSpace,
    #[error("etcd has compacted away the revision that was being read")]
    Compacted,
    #[error("a message to or from etcd is too large")]
    TooLarge,
    #[error("another controller has taken over")]
    Fenced,
    /// Some other error, after which the batch may be stored all the same.
    #[error("{0}; the last batch may have been stored")]
    InDoubt(Box<EtcdError>),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl EtcdError {
    /// Recognises the errors that no other member would answer differently. gRPC's codes do not
    /// tell them apart, so etcd's own client also goes by the text.
    pub fn recognise(message: &str) -> Option<Self> {
        [
            ("database space exceeded", Self::NoSpace),
            ("required revision has been compacted", Self::Compacted),
            ("message larger than max", Self::TooLarge),
        ]
        .into_iter()
        .find_map(|(text, error)| message.contains(text).then_some(error))
    }

    pub fn damaged(key: &[u8]) -> Self {
        let what = format!("etcd's key {} is missing or unreadable", key.escape_ascii());
        StoreError::Damaged(format!("{what}. Restore a backup under a new prefix")).into()
    }

    pub fn in_doubt(self) -> Self {
        match self {
            Self::InDoubt(_) => self,
            other => Self::InDoubt(Box::new(other)),
        }
    }
}

impl From<EtcdError> for StoreError {
    fn from(error: EtcdError) -> Self {
        match error {
            EtcdError::NoSpace => Self::Full(error.to_string()),
            EtcdError::Fenced => Self::Fenced,
            EtcdError::Store(error) => error,
            other => Self::Unavailable(other.to_string()),
        }
    }
}
