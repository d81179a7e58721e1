//! What every command implements, and what it is given.

use ganger_client::Client;
use tokio::runtime::{Builder, Runtime};

use crate::{
    args::RemoteOptions,
    background::{Mode, OnDemand},
    error::{Error, Exit, Result},
    output::Format,
};

/// What a command gets besides its own arguments.
pub struct Context {
    pub format: Format,
    pub remote: RemoteOptions,
    /// Builds the definition of the whole command line, for completions and man pages.
    pub definition: fn() -> clap::Command,
}

impl Context {
    /// A client of the server that the user means, which starts that server if need be.
    pub fn into_client(self) -> Result<Client> {
        Ok(Client::find(self.remote.into())?.with_starter(OnDemand(Mode::Detached)))
    }
}

/// A command, as its parsed arguments.
pub trait Execute {
    fn execute(self, context: Context) -> Result<Exit>;
}

/// A command that needs only a client, as most do.
pub trait ClientCommand {
    async fn run(self, client: &Client, format: Format) -> Result<Exit>;
}

impl<C: ClientCommand> Execute for C {
    /// Not inlined, or the caller's frame would have room for every command at once.
    #[inline(never)]
    fn execute(self, context: Context) -> Result<Exit> {
        let format = context.format;
        runtime()?.block_on(self.run(&context.into_client()?, format))
    }
}

/// A runtime on the calling thread, which is all that a command needs.
pub fn runtime() -> Result<Runtime> {
    Builder::new_current_thread().enable_all().build().map_err(Error::failed)
}
