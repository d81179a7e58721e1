//! `ganger top`.

use std::{
    io::{IsTerminal, stdout},
    time::Duration,
};

use ganger_client::Client;
use tokio::time::sleep;

use crate::{
    commands::ClientCommand,
    error::{Exit, Result},
    output::{Format, Screen, out},
    view,
};

const PAUSE: Duration = Duration::from_millis(1500);

#[derive(clap::Args)]
pub struct Args {
    /// Print it one time, and exit
    #[arg(long)]
    once: bool,
}

impl ClientCommand for Args {
    async fn run(self, client: &Client, format: Format) -> Result<Exit> {
        if self.once {
            print(client, format).await?;
        } else if format == Format::Text && stdout().is_terminal() {
            let mut screen = Screen::open()?;
            tokio::select! {
                failure = keep_drawing(client) => failure?,
                () = screen.until_closed() => {}
            }
        } else {
            keep_printing(client, format).await?;
        }
        Ok(Exit::SUCCESS)
    }
}

async fn print(client: &Client, format: Format) -> Result<()> {
    format.print(&client.top().await?, |top| view::top::describe(top, usize::MAX))
}

async fn keep_printing(client: &Client, format: Format) -> Result<()> {
    loop {
        print(client, format).await?;
        if format == Format::Text {
            out::print("\n")?;
        }
        sleep(PAUSE).await;
    }
}

async fn keep_drawing(client: &Client) -> Result<()> {
    loop {
        let top = client.top().await?;
        Screen::draw(|rows| view::top::describe(&top, rows))?;
        sleep(PAUSE).await;
    }
}
