//! Every transaction that changes a store.
//!
//! Each one requires that our term as leader lasts and that the head is as we last wrote it, and
//! stamps the head anew. So it happens at most once, however often and however late it arrives,
//! and the head tells whether it did.

use std::sync::Arc;

use tracing::debug;

use super::{
    client::{Call, Client},
    error::EtcdError,
    layout::Head,
    metadata::Metadata,
    redo::{self, Piece, Published},
    wire::{Compare, Int, Range, RangeReply, Request, Txn},
};
use crate::{Batch, Revision};

/// The leader's knowledge of the store's head, on which each of its transactions is conditional.
#[derive(Debug)]
pub struct Writer {
    client: Arc<Client>,
    /// The revision at which our leader key was created.
    term: Int,
    head: Head,
    /// The head's bytes as etcd has them.
    stamped: Option<Vec<u8>>,
    /// One of etcd's revisions at which it had this head. Reads keep to it.
    seen_at: Int,
    /// Whether no batch is under way, and no request of ours can still take effect.
    is_settled: bool,
}

impl Writer {
    pub fn new(client: Arc<Client>, term: Int) -> Self {
        Self {
            client,
            term,
            head: Head::default(),
            stamped: None,
            seen_at: Int(0),
            is_settled: false,
        }
    }

    /// Reads the head, and deals with what a failure or an earlier leader has left.
    pub fn settle(&mut self) -> Result<Head, EtcdError> {
        let was_settled = std::mem::take(&mut self.is_settled);
        let Metadata { at, head, stamped, term, published } = Metadata::read(&self.client)?;
        if term != Some(self.term) {
            return Err(EtcdError::Fenced);
        }
        let is_unchanged = was_settled && self.stamped == stamped;
        self.observe(head, stamped, at);
        if let Some(published) = published {
            self.redo(&published.value.0)?;
        } else if !is_unchanged {
            match self.write(vec![Request::delete_all(self.client.layout.log.clone())], head) {
                // The data is whole, and a full store must stay readable.
                Err(EtcdError::NoSpace) => return Ok(self.head),
                outcome => outcome?,
            }
        }
        self.is_settled = true;
        Ok(self.head)
    }

    /// The head of a store whose data is whole.
    pub fn whole_head(&mut self) -> Result<Head, EtcdError> {
        if self.is_settled { Ok(self.head) } else { self.settle() }
    }

    /// Reads the store as we last knew it, so never a part of our successor's batch.
    pub fn read(&mut self, range: Range) -> Result<RangeReply, EtcdError> {
        let known = self.whole_head()?.revision;
        match self.client.range(&range.at(self.seen_at), &mut Call::default()) {
            Err(EtcdError::Compacted) if self.settle()?.revision == known => {
                self.client.range(&range.at(self.seen_at), &mut Call::default())
            }
            outcome => outcome,
        }
    }

    pub fn commit(&mut self, batch: &Batch) -> Result<Revision, EtcdError> {
        if self.whole_head()?.revision != batch.fence.0 {
            return Err(EtcdError::Fenced);
        }
        let client = Arc::clone(&self.client);
        let next = self.head.next(batch.watermark);
        self.is_settled = false;
        match <[Piece; 1]>::try_from(Piece::all_of(&batch.ops, &client.layout)) {
            Ok([piece]) => self.write(piece.into_requests(&client.layout), next)?,
            Err(pieces) => {
                debug!(pieces = pieces.len(), "writing a large batch through the log");
                for requests in redo::staging(&pieces, next, &client.layout) {
                    // An older program must not be the one to finish this log.
                    self.write(requests, self.head.in_current_format())?;
                }
                // Published: if we stop now, whoever comes next finishes it.
                let count = pieces.len();
                self.apply(pieces.into_iter().map(Ok), count, next).map_err(EtcdError::in_doubt)?;
            }
        }
        self.is_settled = true;
        Ok(Revision(next.revision))
    }

    fn redo(&mut self, published: &[u8]) -> Result<(), EtcdError> {
        let client = Arc::clone(&self.client);
        let Published { chunks, head } = serde_json::from_slice(published)
            .map_err(|_| EtcdError::damaged(&client.layout.published))?;
        debug!(pieces = chunks, "finishing a batch that was left in the log");
        let seen_at = self.seen_at;
        let pieces = (0..chunks).map(|number| {
            let key = client.layout.chunk(number);
            let chunk = client.range(&Range::key(key.clone()).at(seen_at), &mut Call::default())?;
            let piece = chunk.first().and_then(|chunk| Piece::decode(&chunk.value.0));
            piece.ok_or_else(|| EtcdError::damaged(&key))
        });
        self.apply(pieces, chunks, head)
    }

    /// Applies a log's pieces to the data. The last piece deletes the log, and moves the head on.
    fn apply(
        &mut self,
        pieces: impl Iterator<Item = Result<Piece, EtcdError>>,
        count: usize,
        next: Head,
    ) -> Result<(), EtcdError> {
        for (piece, number) in pieces.zip(1..) {
            let mut requests = piece?.into_requests(&self.client.layout);
            let is_last = number == count;
            if is_last {
                requests.push(Request::delete_all(self.client.layout.log.clone()));
            }
            self.write(requests, if is_last { next } else { self.head })?;
        }
        Ok(())
    }

    /// Sends one guarded transaction, and finds out whether it took effect if the reply does not
    /// say.
    fn write(&mut self, mut success: Vec<Request>, head: Head) -> Result<(), EtcdError> {
        let key = &self.client.layout.head;
        let stamped = head.stamp();
        success.push(Request::put(key.clone(), stamped.clone()));
        let txn = Txn { compare: self.guards(), success, failure: vec![Request::get(key)] };
        let mut call = Call::default();
        let (at, found, refusal) = match self.client.txn(&txn, &mut call) {
            Ok(reply) if reply.succeeded => {
                self.observe(head, Some(stamped), reply.header.revision);
                return Ok(());
            }
            Ok(reply) => {
                (reply.header.revision, reply.found().map(|entry| entry.value.0), EtcdError::Fenced)
            }
            // etcd also says this of a transaction that it has applied, if that one filled it.
            Err(EtcdError::NoSpace) => {
                let metadata = Metadata::read(&self.client).map_err(EtcdError::in_doubt)?;
                (metadata.at, metadata.stamped, EtcdError::NoSpace)
            }
            Err(error) => return Err(error),
        };
        if found == Some(stamped) {
            self.observe(head, found, at);
            return Ok(());
        }
        // An unanswered try may have succeeded, and a new leader have written since.
        let is_in_doubt = call.is_in_doubt && found != self.stamped;
        Err(if is_in_doubt { refusal.in_doubt() } else { refusal })
    }

    fn observe(&mut self, head: Head, stamped: Option<Vec<u8>>, at: Int) {
        self.head = head;
        self.stamped = stamped;
        self.seen_at = at;
    }

    fn guards(&self) -> Vec<Compare> {
        let layout = &self.client.layout;
        let head = match &self.stamped {
            Some(stamped) => Compare::holds(&layout.head, stamped),
            None => Compare::absent(&layout.head),
        };
        vec![Compare::created_at(&layout.leader, self.term), head]
    }
}
