//! A stream of JSON lines that is opened again after an outage.

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    client::Client,
    error::{Error, Result},
    outage::Outage,
    transport::{Reply, Request, with_query},
};

/// A stream that is opened when it is first read, and again whenever it has broken.
///
/// The feed's owner keeps a cursor in `query`, so that the server neither skips nor repeats
/// anything.
pub(super) struct Feed<'a, Q> {
    pub client: &'a Client,
    pub query: Q,
    /// A header to send each time that the stream is opened.
    pub flag: Option<&'static str>,
    path: String,
    reply: Option<Reply>,
    outage: Outage,
}

impl<'a, Q: Serialize> Feed<'a, Q> {
    pub fn new(client: &'a Client, path: String, query: Q) -> Self {
        Self { client, path, query, flag: None, reply: None, outage: Outage::default() }
    }

    /// `None` when the server closed the stream in good order, as one that stops may do too.
    pub async fn next<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        loop {
            match self.read().await {
                Err(error) => self.outage.wait_out(&self.client.endpoint, error).await?,
                value => return value,
            }
        }
    }

    /// Gives the cursor, to be moved. Progress shows that any outage is over.
    pub fn advance(&mut self) -> &mut Q {
        self.outage = Outage::default();
        &mut self.query
    }

    /// Treats a stream that closed before its last item as one that broke.
    pub async fn wait_to_reopen(&mut self) -> Result<()> {
        let error = Error::disconnected("the reply ended early");
        self.outage.wait_out(&self.client.endpoint, error).await
    }

    async fn read<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        let mut reply = match self.reply.take() {
            Some(reply) => reply,
            None => {
                let request = Request::get(with_query(self.path.clone(), &self.query)?);
                self.client.open(&request.with_flag(self.flag)).await?
            }
        };
        let value = reply.json_line().await?;
        if value.is_some() {
            self.reply = Some(reply);
        }
        Ok(value)
    }
}
