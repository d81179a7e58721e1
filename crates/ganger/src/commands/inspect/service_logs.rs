//! A service's output, which is that of its instances' jobs.

use std::{cell::RefCell, collections::BTreeSet, pin::pin};

use futures_util::{StreamExt, stream::FuturesUnordered};
use ganger_api::{Chunk, ErrorKind, LogsQuery, Output, Parent, ParentWaitQuery, Service};
use ganger_client::{Client, Logs};
use ganger_spec::JobId;

use crate::{
    error::{Error, Exit, Result},
    output::{Format, out},
    view::{Layout, LineWriter, Timestamps},
};

/// One instance of a service, past or present. The order is oldest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Instance {
    job: JobId,
    index: u32,
}

/// Prints the output of every instance, or of those at one index. If the query follows, new
/// instances are taken up as they come, until the service is removed.
pub async fn print(
    client: &Client,
    parent: Parent,
    only: Option<u32>,
    query: LogsQuery,
    timestamps: Option<Timestamps>,
    format: Format,
) -> Result<Exit> {
    let follow = query.follow == Some(true);
    let timestamps = RefCell::new(timestamps);
    let is_alone = only.is_some() || parent.job.replicas.total == 1;
    let layout = if is_alone { Layout::WholeLines } else { Layout::Prefixed { job: None } };
    let writer = RefCell::new(LineWriter::new(layout, out::write));
    let present = parent.service.as_ref().map(instances).unwrap_or_default();
    let copy = async |instance: Instance| {
        let Instance { job, index } = instance;
        // All that a later instance writes is new.
        let tail = if present.contains(&instance) { query.tail } else { None };
        let mut logs = client.logs(job, LogsQuery { all: Some(true), tail, ..query.clone() });
        while let Some(chunk) = next_chunk(&mut logs).await? {
            match format {
                Format::Json => out::json(&Chunk { index, ..chunk })?,
                Format::Text => {
                    // Two instances at one index must not share a line, so each counts as an
                    // attempt.
                    let attempt = job.0 as u32;
                    let mut chunk = Chunk { index, replicas: 0, attempt, ..chunk };
                    if let Some(timestamps) = timestamps.borrow_mut().as_mut() {
                        chunk = timestamps.add_to(chunk)?;
                    }
                    writer.borrow_mut().write(chunk)?;
                }
            }
        }
        Ok::<_, Error>(())
    };

    let mut latest = parent.service;
    let mut newest_seen = JobId(0);
    let mut copying = FuturesUnordered::new();
    while let Some(service) = latest {
        for instance in instances(&service) {
            if instance.job <= newest_seen {
                continue;
            }
            newest_seen = instance.job;
            if only.is_some_and(|only| only != instance.index) {
                continue;
            }
            if follow {
                copying.push(copy(instance));
            } else {
                copy(instance).await?;
            }
        }
        if !follow {
            break;
        }
        let query = ParentWaitQuery { newer_than: Some(newest_seen), ..ParentWaitQuery::default() };
        let mut newer = pin!(client.wait_for_parent(parent.job.id, &query));
        latest = loop {
            tokio::select! {
                newer = &mut newer => break newer?.and_then(|parent| parent.service),
                Some(copied) = copying.next() => copied?,
            }
        };
    }
    while let Some(copied) = copying.next().await {
        copied?;
    }
    drop(copying);
    writer.into_inner().finish()?;
    Ok(Exit::SUCCESS)
}

/// The instances, and the last that failed at each index.
fn instances(service: &Service) -> BTreeSet<Instance> {
    let failed =
        service.failures.iter().map(|failed| Instance { job: failed.job, index: failed.index });
    let live = service.instances.iter().map(|live| Instance { job: live.job, index: live.index });
    failed.chain(live).collect()
}

/// `None` at the end, or if the job has been removed.
async fn next_chunk(logs: &mut Logs<'_>) -> Result<Option<Chunk>> {
    loop {
        match logs.next().await {
            Ok(Output::Begin { .. }) => {}
            Ok(Output::Chunk(chunk)) => return Ok(Some(chunk)),
            Ok(Output::End {}) => return Ok(None),
            Err(error) if error.is(ErrorKind::NotFound) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
    }
}
