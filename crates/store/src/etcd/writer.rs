//! Every transaction that changes a store.
//!
//! Each one requires that our term as leader lasts and that the head is as we last wrote it, and
//! stamps the head anew. So it happens at most once, however often and however late it arrives,
//! and the head tells whether it did.

use std::sync::Arc;

use super::{
    client::{Call, Client},
    failure::Failure,
    layout::Head,
    overview::Overview,
    redo::{self, Piece, Published},
    wire::{Compare, Found, Int, Range, Request, Txn},
};
use crate::{Batch, Revision};

#[derive(Debug)]
pub struct Writer {
    client: Arc<Client>,
    /// The revision at which our leader key was created.
    term: Int,
    head: Head,
    /// The head as etcd has it.
    stamped: Option<Vec<u8>>,
    /// A revision of etcd's at which the head was that. Reads keep to it.
    seen_at: Int,
    /// No batch is under way, and no request of ours can still take effect.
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
    pub fn settle(&mut self) -> Result<Head, Failure> {
        let was_settled = std::mem::take(&mut self.is_settled);
        let Overview { at, head, stamped, term, published } = Overview::read(&self.client)?;
        if term != Some(self.term) {
            return Err(Failure::Fenced);
        }
        let is_unchanged = was_settled && self.stamped == stamped;
        (self.head, self.stamped, self.seen_at) = (head, stamped, at);
        if let Some(published) = published {
            self.redo(&published.value.0)?;
        } else if !is_unchanged {
            match self.write(vec![Request::delete_all(self.client.layout.log.clone())], head) {
                // The data is whole, and a full store must stay readable.
                Err(Failure::NoSpace) => return Ok(self.head),
                outcome => outcome?,
            }
        }
        self.is_settled = true;
        Ok(self.head)
    }

    /// The head of a store whose data is whole.
    pub fn whole_head(&mut self) -> Result<Head, Failure> {
        if self.is_settled { Ok(self.head) } else { self.settle() }
    }

    /// Reads the store as we last knew it, so never a part of our successor's batch.
    pub fn read(&mut self, range: Range) -> Result<Found, Failure> {
        let known = self.whole_head()?.revision;
        match self.client.range(&range.at(self.seen_at), &mut Call::default()) {
            Err(Failure::Compacted) if self.settle()?.revision == known => {
                self.client.range(&range.at(self.seen_at), &mut Call::default())
            }
            outcome => outcome,
        }
    }

    pub fn commit(&mut self, batch: &Batch) -> Result<Revision, Failure> {
        if self.whole_head()?.revision != batch.fence.0 {
            return Err(Failure::Fenced);
        }
        let client = Arc::clone(&self.client);
        let next = self.head.next(batch.watermark);
        self.is_settled = false;
        match <[Piece; 1]>::try_from(Piece::all_of(&batch.ops, &client.layout)) {
            Ok([piece]) => self.write(piece.into_requests(&client.layout), next)?,
            Err(pieces) => {
                for requests in redo::staging(&pieces, next, &client.layout) {
                    // An older program must not be the one to finish this log.
                    self.write(requests, self.head.in_current_format())?;
                }
                // Published: if we stop now, whoever comes next finishes it.
                let count = pieces.len();
                self.apply(pieces.into_iter().map(Ok), count, next).map_err(Failure::in_doubt)?;
            }
        }
        self.is_settled = true;
        Ok(Revision(next.revision))
    }

    fn redo(&mut self, published: &[u8]) -> Result<(), Failure> {
        let client = Arc::clone(&self.client);
        let Published { chunks, head } = serde_json::from_slice(published)
            .map_err(|_| Failure::damaged(&client.layout.published))?;
        let seen_at = self.seen_at;
        let pieces = (0..chunks).map(|number| {
            let key = client.layout.chunk(number);
            let chunk = client.range(&Range::key(key.clone()).at(seen_at), &mut Call::default())?;
            let piece = chunk.first().and_then(|chunk| Piece::decode(&chunk.value.0));
            piece.ok_or_else(|| Failure::damaged(&key))
        });
        self.apply(pieces, chunks, head)
    }

    /// The last piece takes the log away with it.
    fn apply(
        &mut self,
        pieces: impl Iterator<Item = Result<Piece, Failure>>,
        count: usize,
        next: Head,
    ) -> Result<(), Failure> {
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

    fn write(&mut self, mut success: Vec<Request>, head: Head) -> Result<(), Failure> {
        let (key, stamped) = (&self.client.layout.head, head.stamp());
        success.push(Request::put(key.clone(), stamped.clone()));
        let txn = Txn { compare: self.guards(), success, failure: vec![Request::get(key)] };
        let mut call = Call::default();
        let (at, found, refusal) = match self.client.txn(&txn, &mut call) {
            Ok(reply) if reply.succeeded => {
                (self.head, self.stamped, self.seen_at) =
                    (head, Some(stamped), reply.header.revision);
                return Ok(());
            }
            Ok(reply) => {
                (reply.header.revision, reply.found().map(|it| it.value.0), Failure::Fenced)
            }
            // etcd also says this of a transaction that it has applied, if that one filled it.
            Err(Failure::NoSpace) => {
                let overview = Overview::read(&self.client).map_err(Failure::in_doubt)?;
                (overview.at, overview.stamped, Failure::NoSpace)
            }
            Err(failure) => return Err(failure),
        };
        if found == Some(stamped) {
            (self.head, self.stamped, self.seen_at) = (head, found, at);
            return Ok(());
        }
        // An unanswered try may have succeeded, and a new leader have written since.
        let is_in_doubt = call.is_in_doubt && found != self.stamped;
        Err(if is_in_doubt { refusal.in_doubt() } else { refusal })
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
