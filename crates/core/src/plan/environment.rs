//! The variables that were captured from a submitter.

use std::sync::Arc;

use ganger_spec::{Digest, Env};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A set of variables that is cheap to clone.
///
/// Jobs from one shell have the same variables, or nearly. So when a job is submitted, the
/// controller cuts any but a small environment into pieces, and keeps each piece once however
/// many jobs have it, in memory and in the store.
#[derive(Debug, Clone)]
pub enum Environment {
    /// Variables that are stored within their submission.
    Whole(Arc<Env>),
    /// Variables that are stored apart, under the digest that the job's record names.
    Shared(Arc<Piece>),
}

/// A part of an environment, or all of one.
#[derive(Debug)]
pub struct Piece {
    /// Pieces with equal digests hold equal variables.
    pub digest: Digest,
    pub content: PieceContent<Arc<Piece>>,
}

/// What a piece holds. `P` stands for a smaller piece: a pointer in memory, and a digest in the
/// store.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PieceContent<P> {
    Variables(Env),
    Pieces(Vec<P>),
}

impl Environment {
    pub fn to_env(&self) -> Env {
        match self {
            Self::Whole(variables) => Env::clone(variables),
            Self::Shared(piece) => {
                let mut variables = Env::new();
                piece.copy_into(&mut variables);
                variables
            }
        }
    }

    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn is_shared(&self) -> bool {
        self.digest().is_some()
    }

    /// The environment's name in the store, if it is shared.
    pub fn digest(&self) -> Option<Digest> {
        match self {
            Self::Whole(_) => None,
            Self::Shared(piece) => Some(piece.digest),
        }
    }
}

impl Piece {
    fn copy_into(&self, all: &mut Env) {
        match &self.content {
            PieceContent::Variables(variables) => all.extend(variables.clone()),
            PieceContent::Pieces(pieces) => {
                for piece in pieces {
                    piece.copy_into(all);
                }
            }
        }
    }
}

impl Default for Environment {
    fn default() -> Self {
        Env::new().into()
    }
}

impl From<Env> for Environment {
    fn from(variables: Env) -> Self {
        Self::Whole(Arc::new(variables))
    }
}

impl FromIterator<(String, String)> for Environment {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(variables: I) -> Self {
        Env::from_iter(variables).into()
    }
}

impl PartialEq for Environment {
    fn eq(&self, other: &Self) -> bool {
        self.to_env() == other.to_env()
    }
}

impl Serialize for Environment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_env().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Environment {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Env::deserialize(deserializer).map(Self::from)
    }
}
