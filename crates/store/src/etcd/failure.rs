//! What can go wrong with etcd, and how it is worded for the caller.

use crate::StoreError;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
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
    /// Some other failure, after which the batch may be stored all the same.
    #[error("{0}; the last batch may have been stored")]
    InDoubt(Box<Failure>),
    #[error(transparent)]
    Store(#[from] StoreError),
}

impl Failure {
    /// For the errors that no other member would answer differently. gRPC's codes do not tell
    /// them apart, so etcd's own client also goes by the text.
    pub fn recognise(message: &str) -> Option<Self> {
        [
            ("database space exceeded", Self::NoSpace),
            ("required revision has been compacted", Self::Compacted),
            ("message larger than max", Self::TooLarge),
        ]
        .into_iter()
        .find_map(|(text, failure)| message.contains(text).then_some(failure))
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

impl From<Failure> for StoreError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::NoSpace => Self::Full(failure.to_string()),
            Failure::Fenced => Self::Fenced,
            Failure::Store(error) => error,
            other => Self::Unavailable(other.to_string()),
        }
    }
}
