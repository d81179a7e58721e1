//! Stores a piece with its first user, and deletes it with its last.

use std::collections::{BTreeMap, btree_map::Entry};

use ganger_core::{Environment, Piece, PieceContent};
use ganger_spec::Digest;
use ganger_store::{Read, StoreError};

use crate::{
    keys::{self, Key},
    schema::{self, StoredPiece, UseCount},
    storage::{Writes, read},
};

/// The use counts that one batch changes. Within a batch, all removals must come before any
/// addition.
#[derive(Default)]
pub struct Uses(BTreeMap<Digest, UseCount>);

impl Uses {
    /// Counts one more job with this environment.
    pub fn add(
        &mut self,
        store: &impl Read,
        writes: &mut Writes,
        environment: &Environment,
    ) -> Result<(), StoreError> {
        match environment {
            Environment::Whole(_) => Ok(()),
            Environment::Shared(piece) => self.add_piece(store, writes, piece),
        }
    }

    fn add_piece(
        &mut self,
        store: &impl Read,
        writes: &mut Writes,
        piece: &Piece,
    ) -> Result<(), StoreError> {
        let count = self.count(store, piece.digest)?;
        *count += 1;
        if *count > 1 {
            return Ok(());
        }
        let stored = match &piece.content {
            PieceContent::Variables(variables) => StoredPiece::Variables(variables.clone()),
            PieceContent::Pieces(pieces) => {
                for smaller in pieces {
                    self.add_piece(store, writes, smaller)?;
                }
                StoredPiece::Pieces(pieces.iter().map(|smaller| smaller.digest).collect())
            }
        };
        writes.put_in_chunks(keys::environment_piece(&piece.digest), &stored);
        Ok(())
    }

    /// Counts one user less. Returns how many pieces were touched, as a measure of the work done.
    pub fn remove(
        &mut self,
        store: &impl Read,
        writes: &mut Writes,
        digest: Digest,
    ) -> Result<usize, StoreError> {
        let count = self.count(store, digest)?;
        let Some(rest) = count.checked_sub(1) else {
            return Err(schema::damaged(&keys::environment_uses(&digest).0, "is missing"));
        };
        *count = rest;
        let mut touched = 1;
        if rest > 0 {
            return Ok(touched);
        }
        let key = keys::environment_piece(&digest);
        if let StoredPiece::Pieces(pieces) = read::chunked(store, key.clone())? {
            for smaller in pieces {
                touched += self.remove(store, writes, smaller)?;
            }
        }
        for chunk in read::collect(store, key, |chunk, _| Ok(Key(chunk.to_vec())))? {
            writes.delete(chunk);
        }
        Ok(touched)
    }

    pub fn save(self, writes: &mut Writes) {
        for (digest, count) in self.0 {
            writes.set(keys::environment_uses(&digest), (count.0 > 0).then_some(&count));
        }
    }

    fn count(&mut self, store: &impl Read, digest: Digest) -> Result<&mut u64, StoreError> {
        let UseCount(count) = match self.0.entry(digest) {
            Entry::Occupied(changed) => changed.into_mut(),
            Entry::Vacant(unchanged) => unchanged
                .insert(read::get(store, keys::environment_uses(&digest))?.unwrap_or_default()),
        };
        Ok(count)
    }
}
