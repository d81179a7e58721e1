//! The pieces that are in memory, and how an environment is cut.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use ganger_core::{Environment, Piece, PieceContent};
use ganger_spec::{Digest, Env};
use ganger_store::{Read, StoreError};
use ring::digest::{self, SHA256};

use crate::{keys, schema::StoredPiece, storage::read};

/// An environment of up to this many bytes costs less to repeat than to share.
const MAX_UNSHARED_BYTES: usize = 256;
/// Variables of up to this many bytes together are not cut further.
const PIECE_BYTES: usize = 1024;
/// A larger environment gets larger pieces, so that there are never many more than this.
const PIECES_AIMED_AT: usize = 64;
/// Each level of the tree takes this many bits of a name's hash.
const BITS_PER_LEVEL: u32 = 2;

/// The pieces in memory, by digest, so that jobs with equal pieces hold one copy. A piece is freed
/// with the last job that holds it.
#[derive(Default)]
pub struct Pieces {
    known: HashMap<Digest, Weak<Piece>>,
    /// How many pieces were alive when the dead entries of `known` were last dropped.
    alive: usize,
    last_cut: LastCut,
}

/// The environment that was cut last. The jobs of one request share theirs, so it is cut only once.
#[derive(Default)]
struct LastCut {
    whole: Weak<Env>,
    root: Weak<Piece>,
}

struct Variable<'a> {
    name_hash: u32,
    name: &'a str,
    value: &'a str,
}

impl Pieces {
    /// Returns the same variables, made of the pieces that other jobs hold as far as there are any.
    pub fn share(&mut self, environment: &Environment) -> Environment {
        let whole = match environment {
            Environment::Whole(whole) => whole,
            Environment::Shared(piece) => return Environment::Shared(self.adopt(piece)),
        };
        if self.last_cut.whole.as_ptr() == Arc::as_ptr(whole)
            && let Some(piece) = self.last_cut.root.upgrade()
        {
            return Environment::Shared(piece);
        }
        let bytes: usize = whole.iter().map(|(name, value)| name.len() + value.len()).sum();
        if bytes <= MAX_UNSHARED_BYTES {
            return environment.clone();
        }
        let mut variables: Vec<_> =
            whole.iter().map(|(name, value)| Variable::new(name, value)).collect();
        variables.sort_by_key(|variable| variable.name_hash);
        let piece_bytes = (bytes / PIECES_AIMED_AT).next_power_of_two().max(PIECE_BYTES);
        let piece = self.cut(&variables, piece_bytes, u32::BITS);
        self.last_cut = LastCut { whole: Arc::downgrade(whole), root: Arc::downgrade(&piece) };
        Environment::Shared(piece)
    }

    /// Reads those of an environment's pieces that are not in memory.
    pub fn load(&mut self, store: &impl Read, digest: Digest) -> Result<Environment, StoreError> {
        self.load_piece(store, digest).map(Environment::Shared)
    }

    fn load_piece(&mut self, store: &impl Read, digest: Digest) -> Result<Arc<Piece>, StoreError> {
        if let Some(piece) = self.find(digest) {
            return Ok(piece);
        }
        let content = match read::chunked(store, keys::environment_piece(&digest))? {
            StoredPiece::Variables(variables) => PieceContent::Variables(variables),
            StoredPiece::Pieces(digests) => {
                let pieces = digests.into_iter().map(|digest| self.load_piece(store, digest));
                PieceContent::Pieces(pieces.collect::<Result<_, _>>()?)
            }
        };
        Ok(self.insert(digest, content))
    }

    /// Finds or makes our own copy of a piece that another thread has read.
    fn adopt(&mut self, piece: &Piece) -> Arc<Piece> {
        if let Some(known) = self.find(piece.digest) {
            return known;
        }
        let content = match &piece.content {
            PieceContent::Variables(variables) => PieceContent::Variables(variables.clone()),
            PieceContent::Pieces(pieces) => {
                PieceContent::Pieces(pieces.iter().map(|piece| self.adopt(piece)).collect())
            }
        };
        self.insert(piece.digest, content)
    }

    /// Makes a tree of `variables`. They are in order of their hashes, which differ only in the
    /// last `bits_left` bits.
    fn cut(&mut self, variables: &[Variable], piece_bytes: usize, bits_left: u32) -> Arc<Piece> {
        let bytes: usize = variables.iter().map(Variable::bytes).sum();
        if bytes <= piece_bytes || variables.len() == 1 || bits_left == 0 {
            return self.piece_of_variables(variables);
        }
        let bits_left = bits_left - BITS_PER_LEVEL;
        let mut pieces: Vec<_> = variables
            .chunk_by(|one, next| one.name_hash >> bits_left == next.name_hash >> bits_left)
            .map(|group| self.cut(group, piece_bytes, bits_left))
            .collect();
        if pieces.len() == 1 {
            return pieces.remove(0);
        }
        let mut hasher = digest::Context::new(&SHA256);
        hasher.update(b"pieces");
        for piece in &pieces {
            hasher.update(&piece.digest.0);
        }
        let digest = finish(hasher);
        self.find(digest).unwrap_or_else(|| self.insert(digest, PieceContent::Pieces(pieces)))
    }

    fn piece_of_variables(&mut self, variables: &[Variable]) -> Arc<Piece> {
        let mut hasher = digest::Context::new(&SHA256);
        hasher.update(b"variables");
        for text in variables.iter().flat_map(|variable| [variable.name, variable.value]) {
            hasher.update(&(text.len() as u64).to_be_bytes());
            hasher.update(text.as_bytes());
        }
        let digest = finish(hasher);
        self.find(digest).unwrap_or_else(|| {
            let owned =
                variables.iter().map(|variable| (variable.name.into(), variable.value.into()));
            self.insert(digest, PieceContent::Variables(owned.collect()))
        })
    }

    fn find(&self, digest: Digest) -> Option<Arc<Piece>> {
        self.known.get(&digest)?.upgrade()
    }

    fn insert(&mut self, digest: Digest, content: PieceContent<Arc<Piece>>) -> Arc<Piece> {
        if self.known.len() > 2 * self.alive {
            self.known.retain(|_, piece| piece.strong_count() > 0);
            self.alive = self.known.len();
        }
        let piece = Arc::new(Piece { digest, content });
        self.known.insert(digest, Arc::downgrade(&piece));
        piece
    }
}

impl<'a> Variable<'a> {
    fn new(name: &'a str, value: &'a str) -> Self {
        let hash = digest::digest(&SHA256, name.as_bytes());
        let first = hash.as_ref().first_chunk().expect("a SHA-256 has 32 bytes");
        Self { name_hash: u32::from_be_bytes(*first), name, value }
    }

    fn bytes(&self) -> usize {
        self.name.len() + self.value.len()
    }
}

fn finish(hasher: digest::Context) -> Digest {
    Digest(hasher.finish().as_ref().try_into().expect("a SHA-256 has 32 bytes"))
}
