//! `ganger tasks`.

use std::num::NonZeroUsize;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use ganger_api::{Part, Replica, ReplicaState, ReplicasQuery, Stream};
use ganger_spec::Name;

use crate::{
    client::{Client, LARGEST_PAGE},
    error::{Error, Exit, Result},
    target::Target,
    view::{self, Format, out},
};

#[derive(clap::Args)]
pub struct Args {
    /// JOB, JOB/TASK or JOB/TASK/INDEX
    #[arg(value_name = "JOB")]
    target: Target,
    /// Only this task
    task: Option<Name>,
    /// Only replicas in this state
    #[arg(long, value_parser = states())]
    state: Option<ReplicaState>,
    /// List at most this many
    #[arg(long, value_name = "N", default_value = "100")]
    limit: NonZeroUsize,
    /// Go on from where an earlier list was cut
    #[arg(long, value_name = "CURSOR")]
    from: Option<String>,
    /// List them all
    #[arg(long, short, conflicts_with = "limit")]
    all: bool,
}

fn states() -> impl TypedValueParser<Value = ReplicaState> {
    let states = ["pending", "running", "succeeded", "failed", "skipped", "cancelled"];
    PossibleValuesParser::new(states).try_map(|word| serde_json::from_value(word.into()))
}

/// Prints page by page, since a job can have more replicas than fit in memory.
pub async fn tasks(client: &Client, args: Args, format: Format) -> Result<Exit> {
    let Target { job, part: Part { task, index } } = args.target.narrowed_to(args.task)?;
    let job = client.job(&job, None, 0).await?.job.id.into();
    let limit = if args.all { usize::MAX } else { args.limit.get() };
    let mut query = ReplicasQuery { task, index, state: args.state, from: args.from, limit: None };
    let mut listed = 0;
    loop {
        query.limit = Some(LARGEST_PAGE.min(limit - listed));
        let page = client.replicas(&job, &query).await?;
        print_page(&page.replicas, listed == 0, format)?;
        listed += page.replicas.len();
        query.from = page.next;
        if query.from.is_none() || listed >= limit {
            break;
        }
    }
    match format {
        Format::Json => out::print(if listed == 0 { "[]" } else { "]" })?,
        Format::Text if listed == 0 => out::print(view::job::replica_table(&[]))?,
        Format::Text => {}
    }
    if let Some(next) = query.from {
        out::note(format_args!("There are more: use --from {next}, or --all."));
    }
    Ok(Exit::SUCCESS)
}

fn print_page(replicas: &[Replica], first: bool, format: Format) -> Result<()> {
    match format {
        _ if replicas.is_empty() => Ok(()),
        Format::Text => out::print(view::job::replica_table(replicas)),
        Format::Json => {
            // The pages join into one array, which is closed after the last.
            let mut array = serde_json::to_vec(replicas).map_err(Error::failed)?;
            array[0] = if first { b'[' } else { b',' };
            out::write(Stream::Stdout, &array[..array.len() - 1])
        }
    }
}
