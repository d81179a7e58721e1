//! The hidden command that a server runs when it is started on demand.

use ganger_client::Home;

use crate::{
    background,
    background::Mode,
    commands::{Context, Execute},
    error::{Error, Exit, Result},
};

#[derive(clap::Args)]
pub struct Args {
    #[arg(value_enum, default_value_t)]
    mode: Mode,
}

impl Execute for Args {
    fn execute(self, _: Context) -> Result<Exit> {
        background::serve(&Home::locate().map_err(Error::failed)?, self.mode)
    }
}
